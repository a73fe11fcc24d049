// Cholesky factors, triangular systems and LU factors, also as the calls into LAPACK that JAX writes for CPUs.
#include "frontends/stablehlo/lowerings/common.h"
#include "frontends/stablehlo/lowerings/tables.h"
#include "ops/complex.h"

namespace tensorferry::hlo {
namespace {

Value matrices(Value x) {
  if (x.rank() < 2) refuse("its operand {} is no matrix", to_string(x.type()));
  return x;
}

Value flipped(Builder& b, Value x) {
  const int64_t rank = matrices(x).rank();
  return b.transpose(x, concatenated(axis_range(0, rank - 2), {rank - 1, rank - 2}));
}

Value row_numbers(Builder& b, Value x) { return iota_along(b, x.dim(-2), 0, 2); }

// A matrix that is not positive definite gets NaN on its diagonal.
Value cholesky_factor(Builder& b, Value x, bool lower) {
  if (lower) return as_in_tensorflow(b, "Cholesky", {matrices(x)});
  return flipped(b, cholesky_factor(b, flipped(b, x), true));
}

Values cholesky(Builder& b, const SourceOp& op) { return {cholesky_factor(b, op.input(0), op.attrs.flag("lower"))}; }

// The other triangle stays as it was. JAX only asks whether the second result is 0, for success.
Values lapack_cholesky(Builder& b, const SourceOp& op) {
  const Value x = op.input(0);
  const bool lower = op.attrs.integer("uplo") == 'L';
  const Value factor = cholesky_factor(b, x, lower);
  const Value is_kept = b.op(lower ? "Less" : "Greater", {row_numbers(b, x), b.iota(x.dim(-1))});
  const Value failed = b.cast(b.op(Op::kIsNaN, {factor}), DType::kI32);
  return {b.where(is_kept, x, factor), b.reduce(Op::kReduceMax, failed, {-2, -1})};
}

// Solves m @ x = y, or else x @ m = y, where m is a triangle of input 0 and y is input 1.
struct TriangularSystem {
  bool on_left, lower, unit_diagonal, transposed, conjugated;
};

Value solved(Builder& b, const SourceOp& op, const TriangularSystem& system) {
  Value matrix = matrices(op.input(0));
  if (system.unit_diagonal) matrix = b.where(b.equal(row_numbers(b, matrix), b.iota(matrix.dim(-1))), 1, matrix);
  if (system.conjugated) matrix = conjugate(b, matrix);
  const bool flips = system.transposed == system.on_left;
  const Values operands = {flips ? flipped(b, matrix) : matrix,
                           system.on_left ? matrices(op.input(1)) : flipped(b, op.input(1))};
  const Value x = as_in_tensorflow(b, "MatrixTriangularSolve", operands, {{"lower", system.lower != flips}});
  return system.on_left ? x : flipped(b, x);
}

Values triangular_solve(Builder& b, const SourceOp& op) {
  constexpr int64_t kTranspose = 2, kAdjoint = 3;
  const int64_t form = op.attrs.integer("transpose_a");
  return {solved(b, op,
                 {op.attrs.flag("left_side"), op.attrs.flag("lower"), op.attrs.flag("unit_diagonal"),
                  form >= kTranspose, form == kAdjoint})};
}

// A third input is the shape of the result, or in older versions of JAX a factor on the solution.
Values lapack_triangular_solve(Builder& b, const SourceOp& op) {
  const auto is = [&](std::string_view option, char letter) { return op.attrs.integer(option) == letter; };
  const Value x =
      solved(b, op, {is("side", 'L'), is("uplo", 'L'), is("diag", 'U'), !is("trans_x", 'N'), is("trans_x", 'C')});
  return {op.optional_input(2) && is_float(op.input(2).dtype()) ? b.mul(x, op.input(2)) : x};
}

// Elimination with partial pivoting, a column on each trip. The results are both factors in one matrix, the row that
// each trip exchanged, counted from 1, and the first trip whose pivot was 0.
Values lapack_lu(Builder& b, const SourceOp& op) {
  const Value x = matrices(op.input(0));
  const Dims batch = sublist(x.shape(), 0, -2);
  const Dim steps = min(x.dim(-2), x.dim(-1));
  const Value rows = row_numbers(b, x);
  const Value columns = b.iota(x.dim(-1));
  const auto step = [&](Value i, const Values& state) {
    const auto line = [&](Value matrix, int64_t axis) { return b.gather(matrix, b.unsqueeze(i, {0}), axis); };
    const Value best = b.op(Op::kArgMax, {b.where(b.less(rows, i), -1, b.abs(line(state[0], -1)))}, {{"axis", -2}});
    const Value sources = b.where(b.equal(rows, i), best, b.where(b.equal(rows, best), i, rows));
    const Value swapped = b.op(Op::kGatherElements, {state[0], b.broadcast_to(sources, x.shape())}, {{"axis", -2}});
    const Value pivot = line(line(swapped, -2), -1);
    const Value is_singular = b.equal(pivot, 0);
    const Value factors = b.div(line(swapped, -1), b.where(is_singular, 1, pivot));
    const Value reduced = b.where(b.equal(columns, i), factors, b.sub(swapped, b.mul(factors, line(swapped, -2))));
    const Value next = b.where(b.logical_and(b.greater(rows, i), b.greater_equal(columns, i)), reduced, swapped);
    const Value is_first = b.logical_and(b.squeeze(is_singular, {-2, -1}), b.equal(state[1], 0));
    return LoopStep{{}, {next, b.where(is_first, b.add(i, 1), state[1])}, {b.squeeze(b.add(best, 1), {-2, -1})}};
  };
  const Values done = b.loop(b.dim(steps), {}, {x, b.full(batch, 0, DType::kI64)}, step);
  const Value exchanged = b.reshape(b.cast(done[2], DType::kI32), concatenated({steps}, batch));
  return {b.assume(done[0], x.shape()), b.transpose(exchanged, concatenated(axis_range(1, exchanged.rank()), {0})),
          b.assume(b.cast(done[1], DType::kI32), batch)};
}

}  // namespace

LoweringTable linear_algebra_lowerings() {
  return {
      {"cholesky", cholesky},
      {"custom_call.lapack_dgetrf_ffi", lapack_lu},
      {"custom_call.lapack_dpotrf_ffi", lapack_cholesky},
      {"custom_call.lapack_dtrsm_ffi", lapack_triangular_solve},
      {"custom_call.lapack_sgetrf_ffi", lapack_lu},
      {"custom_call.lapack_spotrf_ffi", lapack_cholesky},
      {"custom_call.lapack_strsm_ffi", lapack_triangular_solve},
      {"triangular_solve", triangular_solve},
  };
}

}  // namespace tensorferry::hlo
