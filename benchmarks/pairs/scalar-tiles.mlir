// A tuning spec that cuts the vector tiles of every matmul to one element.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @scalar_tiles(%root: !transform.any_op {transform.readonly})
      -> !transform.any_op attributes {iree_codegen.tuning_spec_entrypoint} {
    %matmuls = transform.structured.match ops{["linalg.matmul"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %info = transform.param.constant #iree_codegen.compilation_info<
        lowering_config = #iree_cpu.lowering_config<
            distribution = [32, 32, 0],
            vector_common_parallel = [1, 1, 0],
            vector_reduction = [0, 0, 1]>,
        translation_info = #iree_codegen.translation_info<
            pipeline = #iree_cpu.pipeline<DoubleTilingExpert>, {enable_loop_peeling}>
      > -> !transform.any_param
    transform.annotate %matmuls "compilation_info" = %info : !transform.any_op, !transform.any_param
    transform.yield %root : !transform.any_op
  }
}
