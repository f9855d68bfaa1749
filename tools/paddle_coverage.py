"""Count Paddle's functions that staticad has: `python -m tools.paddle_coverage`. It needs Paddle.

A tensor function is a function in `paddle.__all__` that `paddle.tensor` has too, or that is defined in one of its
modules. Second names and the forms that write in place each count, as they do in that list. One is built if staticad
has a callable of its name. No name is there only to raise, and the tests hold each to Paddle or to NumPy.
"""

import argparse
import inspect

import staticad


def is_function(value):
    return callable(value) and not inspect.isclass(value)


def tensor_functions(paddle):
    def is_of_tensors(name, value):
        return (getattr(value, "__module__", None) or "").startswith("paddle.tensor") or hasattr(paddle.tensor, name)

    public = {name: getattr(paddle, name, None) for name in paddle.__all__}
    return sorted(name for name, value in public.items() if is_function(value) and is_of_tensors(name, value))


def functions_of(namespace):
    return sorted({name for name in namespace.__all__ if is_function(getattr(namespace, name))})


def missing_from(namespace, names):
    return [name for name in names if not callable(getattr(namespace, name, None))]


def report(title, namespace, names, *, listed=True):
    missing = missing_from(namespace, names)
    print(f"{title}: {len(names) - len(missing)} of {len(names)} ({1 - len(missing) / len(names):.1%})")
    if missing and listed:
        print(f"  missing ({len(missing)}): {' '.join(missing)}")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    import paddle

    names = tensor_functions(paddle)
    print(f"Paddle {paddle.__version__}")
    report("tensor functions", staticad, names)
    report("  without those that write in place", staticad, [x for x in names if not x.endswith("_")], listed=False)
    report("nn.functional", staticad.nn.functional, functions_of(paddle.nn.functional))
    report("linalg", staticad.linalg, functions_of(paddle.linalg))


if __name__ == "__main__":
    main()
