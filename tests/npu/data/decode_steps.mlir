// One token for each of four sequences. The bias is no part of the cache.
func.func @batch_of_four(%x: !torch.vtensor<[4,1,8],f32>, %keys: !torch.vtensor<[4,16,8],f32>, %values: !torch.vtensor<[4,16,8],f32>, %bias: !torch.vtensor<[4,1,17],f32>) -> !torch.vtensor<[4,1,8],f32> {
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %none = torch.constant.none
  %w = torch.vtensor.literal(dense_resource<w> : tensor<8x8xf32>) : !torch.vtensor<[8,8],f32>
  %q = torch.aten.linear %x, %w, %none : !torch.vtensor<[4,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[4,1,8],f32>
  %k = torch.aten.linear %x, %w, %none : !torch.vtensor<[4,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[4,1,8],f32>
  %v = torch.aten.linear %x, %w, %none : !torch.vtensor<[4,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[4,1,8],f32>
  %k_parts = torch.prim.ListConstruct %keys, %k : (!torch.vtensor<[4,16,8],f32>, !torch.vtensor<[4,1,8],f32>) -> !torch.list<vtensor>
  %k_all = torch.aten.cat %k_parts, %one : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[4,17,8],f32>
  %v_parts = torch.prim.ListConstruct %values, %v : (!torch.vtensor<[4,16,8],f32>, !torch.vtensor<[4,1,8],f32>) -> !torch.list<vtensor>
  %v_all = torch.aten.cat %v_parts, %one : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[4,17,8],f32>
  %turned = torch.aten.transpose.int %k_all, %one, %two : !torch.vtensor<[4,17,8],f32>, !torch.int, !torch.int -> !torch.vtensor<[4,8,17],f32>
  %scores = torch.aten.bmm %q, %turned : !torch.vtensor<[4,1,8],f32>, !torch.vtensor<[4,8,17],f32> -> !torch.vtensor<[4,1,17],f32>
  %masked = torch.aten.add.Tensor %scores, %bias, %one : !torch.vtensor<[4,1,17],f32>, !torch.vtensor<[4,1,17],f32>, !torch.int -> !torch.vtensor<[4,1,17],f32>
  %y = torch.aten.bmm %masked, %v_all : !torch.vtensor<[4,1,17],f32>, !torch.vtensor<[4,17,8],f32> -> !torch.vtensor<[4,1,8],f32>
  return %y : !torch.vtensor<[4,1,8],f32>
}

// A cache of fixed length, written through a mask.
func.func @masked_write(%x: !torch.vtensor<[1,1,8],f32>, %keys: !torch.vtensor<[1,16,8],f32>, %values: !torch.vtensor<[1,16,8],f32>, %bias: !torch.vtensor<[1,1,16],f32>, %at: !torch.vtensor<[1,16,1],i1>) -> !torch.vtensor<[1,1,8],f32> {
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %none = torch.constant.none
  %w = torch.vtensor.literal(dense_resource<w> : tensor<8x8xf32>) : !torch.vtensor<[8,8],f32>
  %q = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,1,8],f32>
  %k = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,1,8],f32>
  %v = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,1,8],f32>
  %k_all = torch.aten.where.self %at, %k, %keys : !torch.vtensor<[1,16,1],i1>, !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,16,8],f32> -> !torch.vtensor<[1,16,8],f32>
  %v_all = torch.aten.where.self %at, %v, %values : !torch.vtensor<[1,16,1],i1>, !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,16,8],f32> -> !torch.vtensor<[1,16,8],f32>
  %turned = torch.aten.transpose.int %k_all, %one, %two : !torch.vtensor<[1,16,8],f32>, !torch.int, !torch.int -> !torch.vtensor<[1,8,16],f32>
  %scores = torch.aten.bmm %q, %turned : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,8,16],f32> -> !torch.vtensor<[1,1,16],f32>
  %masked = torch.aten.add.Tensor %scores, %bias, %one : !torch.vtensor<[1,1,16],f32>, !torch.vtensor<[1,1,16],f32>, !torch.int -> !torch.vtensor<[1,1,16],f32>
  %y = torch.aten.bmm %masked, %v_all : !torch.vtensor<[1,1,16],f32>, !torch.vtensor<[1,16,8],f32> -> !torch.vtensor<[1,1,8],f32>
  return %y : !torch.vtensor<[1,1,8],f32>
}

// It also attends to an encoder's keys and values, which it only reads.
func.func @with_encoder(%x: !torch.vtensor<[1,1,8],f32>, %keys: !torch.vtensor<[1,16,8],f32>, %values: !torch.vtensor<[1,16,8],f32>, %bias: !torch.vtensor<[1,1,17],f32>, %audio: !torch.vtensor<[1,16,8],f32>) -> !torch.vtensor<[1,1,8],f32> {
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %none = torch.constant.none
  %w = torch.vtensor.literal(dense_resource<w> : tensor<8x8xf32>) : !torch.vtensor<[8,8],f32>
  %q = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,1,8],f32>
  %k = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,1,8],f32>
  %v = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,1,8],f32>
  %k_parts = torch.prim.ListConstruct %keys, %k : (!torch.vtensor<[1,16,8],f32>, !torch.vtensor<[1,1,8],f32>) -> !torch.list<vtensor>
  %k_all = torch.aten.cat %k_parts, %one : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[1,17,8],f32>
  %v_parts = torch.prim.ListConstruct %values, %v : (!torch.vtensor<[1,16,8],f32>, !torch.vtensor<[1,1,8],f32>) -> !torch.list<vtensor>
  %v_all = torch.aten.cat %v_parts, %one : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[1,17,8],f32>
  %turned = torch.aten.transpose.int %k_all, %one, %two : !torch.vtensor<[1,17,8],f32>, !torch.int, !torch.int -> !torch.vtensor<[1,8,17],f32>
  %scores = torch.aten.bmm %q, %turned : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,8,17],f32> -> !torch.vtensor<[1,1,17],f32>
  %masked = torch.aten.add.Tensor %scores, %bias, %one : !torch.vtensor<[1,1,17],f32>, !torch.vtensor<[1,1,17],f32>, !torch.int -> !torch.vtensor<[1,1,17],f32>
  %y = torch.aten.bmm %masked, %v_all : !torch.vtensor<[1,1,17],f32>, !torch.vtensor<[1,17,8],f32> -> !torch.vtensor<[1,1,8],f32>
  %heard = torch.aten.transpose.int %audio, %one, %two : !torch.vtensor<[1,16,8],f32>, !torch.int, !torch.int -> !torch.vtensor<[1,8,16],f32>
  %cross = torch.aten.bmm %y, %heard : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,8,16],f32> -> !torch.vtensor<[1,1,16],f32>
  %z = torch.aten.bmm %cross, %audio : !torch.vtensor<[1,1,16],f32>, !torch.vtensor<[1,16,8],f32> -> !torch.vtensor<[1,1,8],f32>
  return %z : !torch.vtensor<[1,1,8],f32>
}

// Four tokens of one sequence: a part of a prompt, and no decode step.
func.func @chunk_of_four(%x: !torch.vtensor<[1,4,8],f32>, %keys: !torch.vtensor<[1,16,8],f32>, %values: !torch.vtensor<[1,16,8],f32>, %bias: !torch.vtensor<[1,4,20],f32>) -> !torch.vtensor<[1,4,8],f32> {
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %none = torch.constant.none
  %w = torch.vtensor.literal(dense_resource<w> : tensor<8x8xf32>) : !torch.vtensor<[8,8],f32>
  %q = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,4,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,4,8],f32>
  %k = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,4,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,4,8],f32>
  %v = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,4,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,4,8],f32>
  %k_parts = torch.prim.ListConstruct %keys, %k : (!torch.vtensor<[1,16,8],f32>, !torch.vtensor<[1,4,8],f32>) -> !torch.list<vtensor>
  %k_all = torch.aten.cat %k_parts, %one : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[1,20,8],f32>
  %v_parts = torch.prim.ListConstruct %values, %v : (!torch.vtensor<[1,16,8],f32>, !torch.vtensor<[1,4,8],f32>) -> !torch.list<vtensor>
  %v_all = torch.aten.cat %v_parts, %one : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[1,20,8],f32>
  %turned = torch.aten.transpose.int %k_all, %one, %two : !torch.vtensor<[1,20,8],f32>, !torch.int, !torch.int -> !torch.vtensor<[1,8,20],f32>
  %scores = torch.aten.bmm %q, %turned : !torch.vtensor<[1,4,8],f32>, !torch.vtensor<[1,8,20],f32> -> !torch.vtensor<[1,4,20],f32>
  %masked = torch.aten.add.Tensor %scores, %bias, %one : !torch.vtensor<[1,4,20],f32>, !torch.vtensor<[1,4,20],f32>, !torch.int -> !torch.vtensor<[1,4,20],f32>
  %y = torch.aten.bmm %masked, %v_all : !torch.vtensor<[1,4,20],f32>, !torch.vtensor<[1,20,8],f32> -> !torch.vtensor<[1,4,8],f32>
  return %y : !torch.vtensor<[1,4,8],f32>
}

// A recurrent cell: it joins its state with a product's result, but multiplies that by weights.
func.func @decode(%x: !torch.vtensor<[1,8],f32>, %state: !torch.vtensor<[1,8],f32>) -> !torch.vtensor<[1,8],f32> {
  %one = torch.constant.int 1
  %none = torch.constant.none
  %w = torch.vtensor.literal(dense_resource<w> : tensor<8x8xf32>) : !torch.vtensor<[8,8],f32>
  %u = torch.vtensor.literal(dense_resource<u> : tensor<8x16xf32>) : !torch.vtensor<[8,16],f32>
  %new = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,8],f32>
  %parts = torch.prim.ListConstruct %state, %new : (!torch.vtensor<[1,8],f32>, !torch.vtensor<[1,8],f32>) -> !torch.list<vtensor>
  %joined = torch.aten.cat %parts, %one : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[1,16],f32>
  %y = torch.aten.linear %joined, %u, %none : !torch.vtensor<[1,16],f32>, !torch.vtensor<[8,16],f32>, !torch.none -> !torch.vtensor<[1,8],f32>
  return %y : !torch.vtensor<[1,8],f32>
}

// It scores the cache and the new key apart, and returns that key for its caller to store.
func.func @caller_extends(%x: !torch.vtensor<[1,1,8],f32>, %keys: !torch.vtensor<[1,8,16],f32>) -> (!torch.vtensor<[1,1,16],f32>, !torch.vtensor<[1,1,1],f32>, !torch.vtensor<[1,1,8],f32>) {
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %none = torch.constant.none
  %w = torch.vtensor.literal(dense_resource<w> : tensor<8x8xf32>) : !torch.vtensor<[8,8],f32>
  %q = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,1,8],f32>
  %k = torch.aten.linear %x, %w, %none : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[8,8],f32>, !torch.none -> !torch.vtensor<[1,1,8],f32>
  %turned = torch.aten.transpose.int %k, %one, %two : !torch.vtensor<[1,1,8],f32>, !torch.int, !torch.int -> !torch.vtensor<[1,8,1],f32>
  %old = torch.aten.bmm %q, %keys : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,8,16],f32> -> !torch.vtensor<[1,1,16],f32>
  %new = torch.aten.bmm %q, %turned : !torch.vtensor<[1,1,8],f32>, !torch.vtensor<[1,8,1],f32> -> !torch.vtensor<[1,1,1],f32>
  return %old, %new, %k : !torch.vtensor<[1,1,16],f32>, !torch.vtensor<[1,1,1],f32>, !torch.vtensor<[1,1,8],f32>
}
