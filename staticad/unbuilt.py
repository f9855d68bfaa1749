"""The names that Paddle 3.3 or JAX has and staticad lacks, and what to write in their place."""

from __future__ import annotations

# By the path below `paddle`.
NAMES = {
    "": """
        BFloat16Tensor BoolTensor ByteTensor CUDAPinnedPlace CharTensor DataParallel DoubleTensor FloatTensor Generator
        HalfTensor IntTensor LazyGuard LongTensor MmapStorage Model ShortTensor Size XPUPinnedPlace XPUPlace amp
        argwhere audio autocast batch bfloat16 bincount callbacks check_shape dataset disable_compat
        disable_signal_handler distribution enable_compat enable_grad float float16 float8_e4m3fn float8_e5m2 flops
        from_dlpack geometric get_autocast_cpu_dtype get_autocast_dtype get_autocast_gpu_dtype get_cuda_rng_state
        get_flags get_rng_state half hub inference int16 int8 is_autocast_enabled is_compiled_with_rocm
        is_compiled_with_xpu is_grad_enabled jit masked_select no_grad nonzero onnx pstring quantization range raw
        set_cuda_rng_state set_flags set_grad_enabled set_printoptions set_rng_state signal sparse special summary
        tensor text to_dlpack uint16 uint32 uint64 uint8 unique unique_consecutive vision
    """,
    "autograd": "Function PyLayer PyLayerContext backward hessian jacobian saved_tensors_hooks",
    "device": """
        BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor Event FloatTensor HalfTensor IPUPlace IntTensor
        LongTensor ShortTensor Stream StreamContext XPUPlace current_stream device device_count device_guard empty_cache
        get_all_custom_device_type get_all_device_type get_available_custom_device get_available_device
        get_cudnn_version get_device_capability get_device_name get_device_properties get_rng_state
        get_stream_from_external ipc_collect is_available is_bf16_supported is_compiled_with_cinn
        is_compiled_with_custom_device is_compiled_with_distribute is_compiled_with_ipu is_compiled_with_rocm
        is_compiled_with_xpu is_current_stream_capturing manual_seed max_memory_allocated max_memory_reserved
        memory_allocated memory_reserved reset_max_memory_allocated reset_max_memory_reserved reset_peak_memory_stats
        set_rng_state set_stream stream_guard synchronize
    """,
    "distributed": """
        ColWiseParallel ContextParallel ConvParallel CountFilterEntry DistAttr DistModel InMemoryDataset LocalLayer
        ParallelEnv ParallelMode Partial Placement PrepareContextParallel PrepareLayerInput PrepareLayerOutput
        ProbabilityEntry ProcessMesh QueueDataset ReduceOp ReduceType Replicate RowWiseParallel SequenceParallelBegin
        SequenceParallelDisable SequenceParallelEnable SequenceParallelEnd Shard ShardedStateDict ShardedWeight
        ShardingStage1 ShardingStage2 ShardingStage3 ShowClickEntry SplitPoint Strategy all_gather_object alltoall
        alltoall_single barrier broadcast broadcast_object_list build_sharded_state_dict create_nccl_config
        destroy_process_group dtensor_from_fn fleet gather get_backend get_group get_mesh gloo_barrier
        gloo_init_parallel_env gloo_release init_parallel_env io irecv is_available is_initialized isend launch
        load_merged_state_dict load_state_dict local_map new_group parallelize recv recv_object_list reduce
        reduce_scatter reshard restart_process_group save_state_dict scatter scatter_object_list send send_object_list
        set_mesh shard_dataloader shard_layer shard_optimizer shard_scaler shard_tensor shard_weight
        shutdown_process_group spawn split to_distributed to_static unshard_dtensor wait
    """,
    "incubate": """
        LookAhead ModelAverage cc graph_khop_sampler graph_reindex graph_sample_neighbors graph_send_recv identity_loss
        inference nn optimizer segment_max segment_mean segment_min segment_sum softmax_mask_fuse
        softmax_mask_fuse_upper_triangle
    """,
    "io": """
        ChainDataset ComposeDataset ConcatDataset DistributedBatchSampler RandomSampler Sampler SequenceSampler
        SubsetRandomSampler WeightedRandomSampler get_worker_info random_split
    """,
    "linalg": "fp8_fp8_half_gemm_fused householder_product ormqr pca_lowrank svd_lowrank",
    "metric": "Accuracy Auc Metric Precision Recall",
    "nn": """
        AdaptiveLogSoftmaxWithLoss AdaptiveMaxPool1d AdaptiveMaxPool2d AdaptiveMaxPool3d BeamSearchDecoder CTCLoss
        CircularPad1D CircularPad1d CircularPad2D CircularPad2d CircularPad3D CircularPad3d ConstantPad1D ConstantPad1d
        ConstantPad2D ConstantPad2d ConstantPad3D ConstantPad3d Conv1d Conv2d Conv3d FractionalMaxPool2D
        FractionalMaxPool3D HSigmoidLoss LPPool1D LPPool1d LPPool2D LPPool2d LayerDict Module ModuleDict ModuleList
        MultiLabelMarginLoss Parameter ParameterDict RNNTLoss ReflectionPad1D ReflectionPad1d ReflectionPad2D
        ReflectionPad2d ReflectionPad3D ReflectionPad3d ReplicationPad1D ReplicationPad1d ReplicationPad2D
        ReplicationPad2d ReplicationPad3D ReplicationPad3d SiLU Softmax2D SpectralNorm SyncBatchNorm dynamic_decode
        quant utils
    """,
    "nn.functional": """
        adaptive_log_softmax_with_loss class_center_sample ctc_loss elu_ flash_attention_v3_varlen flash_attn_qkvpacked
        flash_attn_varlen_qkvpacked flashmask_attention fractional_max_pool2d fractional_max_pool3d gather_tree
        hardtanh_ hsigmoid_loss leaky_relu_ lp_pool1d lp_pool2d margin_cross_entropy moe_permute moe_unpermute
        multi_label_margin_loss npair_loss relu_ rnnt_loss softmax_ sparse_attention tanh_ temporal_shift
        thresholded_relu_
    """,
    "nn.initializer": "Bilinear set_global_initializer",
    "static": """
        BuildStrategy ExponentialMovingAverage InputSpec IpuCompiledProgram IpuStrategy WeightNormParamAttr auc
        ctr_metric_bundle deserialize_persistables deserialize_program device_guard ipu_shard_guard load_from_file
        load_program_state normalize_program save_to_file scope_guard serialize_persistables serialize_program
        set_ipu_shard set_program_state xpu_places
    """,
    "static.nn": """
        bilinear_tensor_product deform_conv2d nce row_conv sequence_conv sequence_expand sequence_first_step
        sequence_last_step sequence_pool sequence_softmax sparse_embedding spectral_norm static_pylayer
    """,
    "utils": "deprecated require_version run_check try_import",
    "Tensor": """
        argwhere backward bincount clear_grad clear_gradient grad masked_select register_hook unique unique_consecutive
    """,
}

_NO_TAPE = "there is no tape; use func.grad on a function, or autograd.grad in a Program"
_BY_VALUES = "the shape of its result depends on values; "

_REMEDIES = {
    "grad backward register_hook": _NO_TAPE,
    "clear_grad clear_gradient": "gradients are never accumulated, so leave it out",
    "no_grad enable_grad set_grad_enabled is_grad_enabled": (
        "there is no tape to turn off; leave it out, and detach() what is to count as a constant"
    ),
    "jacobian": "use Jacobian or func.jacobian",
    "hessian": "use Hessian or func.hessian",
    "PyLayer PyLayerContext Function static_pylayer": "use func.custom_vjp or func.custom_jvp",
    "jit InputSpec": "use func.jit, or declare the inputs of a Program with static.data",
    "nonzero argwhere unique unique_consecutive": _BY_VALUES + "call NumPy's on a fetched array",
    "masked_select": _BY_VALUES + "use where(mask, x, 0), or x[mask] with a NumPy mask",
    "bincount": _BY_VALUES + "use staticad.numpy.bincount with a minlength",
    "range": "use arange",
    "tensor": "use to_tensor, and the functions in staticad itself",
    "float": "use float32",
    "float16 half bfloat16 amp autocast": "use float32",
    "int8 int16 uint8 uint16 uint32 uint64": "use int32 or int64",
    "set_printoptions from_dlpack to_dlpack": "results are NumPy's arrays, so use NumPy's",
    "distribution": "use staticad.scipy.stats",
    "signal": "use staticad.scipy.signal or fft",
    "sparse": "use staticad.scipy.sparse",
    "special": "use staticad.scipy.special",
    "DataParallel": "use an optimizer's data_parallel, or func.pmap",
    "Model": "build a Program, and train it with an optimizer's minimize",
    "optimizer": "use staticad.optimizer, whose minimize_scipy has BFGS and L-BFGS",
    "LayerDict ParameterDict": "a plain dict among a Layer's attributes does the same",
    "Accuracy": "use metric.accuracy",
    "random_split": "use io.Subset with parts of a permutation",
    "Sampler RandomSampler SequenceSampler SubsetRandomSampler WeightedRandomSampler": (
        "give io.BatchSampler any iterable of indices as its sampler"
    ),
    "scope_guard": "a parameter holds its own value, so leave it out, and give each model its own startup program",
    "bilinear_tensor_product": "use nn.Bilinear",
    "Module": "use nn.Layer",
    "ModuleList": "use nn.LayerList",
    "Parameter": "use create_parameter or nn.ParamState",
    "BuildStrategy": "every Program is compiled alike, so leave it out",
    "load_program_state set_program_state": "use static.load, or a Program's state_dict and set_state_dict",
    "householder_product ormqr": "use linalg.qr",
    "svd_lowrank pca_lowrank": "use linalg.svd",
}

# What is asked of `nn.functional` by a script that has it in the place of `jax.nn`.
_FOR_JAX_NN = {
    "logsumexp": "use staticad.scipy.special.logsumexp",
    "initializers": "draw with staticad.random, or give a Layer one of nn.initializer",
    "standardize": "use layer_norm",
    "dot_product_attention": "use scaled_dot_product_attention",
}

# What is asked of `func` by a script that has it in the place of `jax` or `jax.lax`.
_FOR_JAX = {
    "numpy scipy random tree": "use staticad.{name}",
    "lax": "its loops and branches are in func itself, and the rest in staticad.numpy",
    "tree_util": "use staticad.tree, whose names lack the prefix tree_",
    "nn": "use staticad.nn.functional",
    "config": "leave it out: arrays keep their dtypes, so float64 needs no switch",
    "debug": "use static.Print, or jit's check_nan",
    "Array": "use numpy.ndarray",
    "make_jaxpr": "use func.make_program",
    "remat": "use func.checkpoint",
    "pure_callback": "use static.py_func",
    "select": "use staticad.numpy.where",
}


def complaint(namespace: str, name: str) -> str:
    """The message of the AttributeError for `name` in one of staticad's namespaces."""
    path = namespace.partition(".")[2]
    for_jax = {"func": _FOR_JAX, "nn.functional": _FOR_JAX_NN}.get(path, {})
    if remedies := [remedy for names, remedy in for_jax.items() if name in names.split()]:
        return f"JAX has {name}, but {namespace} does not: {remedies[0].format(name=name)}"
    if name not in NAMES.get(path, "").split():
        return f"module {namespace!r} has no attribute {name!r}"
    remedies = [remedy for names, remedy in _REMEDIES.items() if name in names.split()]
    full_name = ".".join(filter(None, ["paddle", path, name]))
    return ": ".join([f"Paddle has {full_name}, but staticad does not", *remedies])
