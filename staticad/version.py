"""The version, which the package's metadata and the cache of compiled code both read."""

VERSION = "0.1.0"
