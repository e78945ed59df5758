// RUN: pyre opt %s --split-input-file --verify-diagnostics

func.func @wide_condition(%c: tensor<2xi1>) {
  // expected-error@+1 {{needs its condition to be a tensor of one boolean, not tensor<2xi1>}}
  tosa.cond_if %c : tensor<2xi1> {} else {}
  return
}

// -----

func.func @branches_differ(%c: tensor<i1>, %a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error@+1 {{has tensor<2xf32> as result 0, but its else region yields tensor<3xf32>}}
  %0 = tosa.cond_if %c : tensor<i1> -> tensor<2xf32> { tosa.yield %a : tensor<2xf32> } else { tosa.yield %b : tensor<3xf32> }
  return
}

// -----

func.func @body_lacks_an_argument(%c: tensor<i1>) {
  // expected-error@+1 {{has 1 input, but its body takes 0 values}}
  %0 = tosa.while_loop (%a = %c) : (tensor<i1>) -> tensor<i1> { tosa.yield %a : tensor<i1> } do { tosa.yield %c : tensor<i1> }
  return
}

// -----

func.func @undeclared_variable() {
  // expected-error@+1 {{names @v, which is not a variable of this module}}
  %0 = tosa.variable_read @v : tensor<2xf32>
  return
}

// -----

tosa.variable @v : tensor<2xf32>
func.func @variable_of_another_type(%x: tensor<3xf32>) {
  // expected-error@+1 {{has the type tensor<3xf32>, but @v is tensor<2xf32>}}
  tosa.variable_write @v, %x : tensor<3xf32>
  return
}

// -----

func.func @old_transpose_by_an_argument(%x: tensor<2x2xf32>, %perms: tensor<2xi32>) {
  // expected-error@+1 {{needs 'perms' to be a short constant of integers}}
  %0 = tosa.transpose %x, %perms : (tensor<2x2xf32>, tensor<2xi32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @old_zero_point_out_of_range(%x: tensor<2xi8>) {
  // expected-error@+1 {{has input_zp 300, which is not possible for i8}}
  %0 = tosa.negate %x {quantization_info = #tosa.unary_quant<input_zp = 300, output_zp = 0>} : (tensor<2xi8>) -> tensor<2xi8>
  return
}
