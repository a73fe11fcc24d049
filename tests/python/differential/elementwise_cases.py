"""Arithmetic, functions and their gradients."""

import numpy as np

from .drawing import COMPLEX, EVERYTHING, F32, F64, FLOATS, I32, I64, INTEGERS, NUMBERS, REALS, Call, case


@case(
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Elu Floor Invert IsFinite IsInf IsNan PopulationCount Relu "
    "Relu6 Rint Round Selu Softplus Softsign"
)
def real_function(d):
    return Call(d.tensor(d.shape(), d.dtype(REALS), corners=True))


@case("Cos Cosh Exp Expm1 Log Log1p Neg Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh")
def function(d):
    return Call(d.tensor(d.shape(), d.dtype(NUMBERS), corners=True))


@case("Erf Erfc")
def error_function(d):
    x = d.tensor(d.shape(), d.dtype(FLOATS), corners=True)
    return Call(np.asarray(np.clip(x, -99, 99)) if x.dtype == F64 else x)  # TensorFlow's float64 erf(inf) is NaN.


@case("Inv Reciprocal")
def reciprocal(d):
    return Call(d.tensor(d.shape(), d.dtype(FLOATS + COMPLEX), corners=True))


@case("Digamma Lgamma", tolerance=20)
def gamma(d):
    return Call(d.tensor(d.shape(), d.dtype(FLOATS), -6, d.choice(6, 200), corners=True))


@case("BesselI0 BesselI0e BesselI1 BesselI1e")
def bessel(d):
    reach = d.choice(4, 60, 10_000 if d.op.endswith("e") else 1)
    return Call(d.tensor(d.shape(), d.dtype([F32, F64]), -reach, reach))


@case("Erfinv Ndtri", tolerance=5)
def quantile(d):
    x = d.tensor(d.shape(), d.dtype(FLOATS), 0, 1) ** d.choice(1, 9)
    return Call(np.asarray(-x if d.op == "Erfinv" and d.flag() else x))


@case("LeakyRelu")
def leaky_relu(d):
    return Call(d.tensor(d.shape(), d.dtype(FLOATS), corners=True), alpha=d.choice(0.25, -0.5, 2.0))


@case("LogicalNot")
def logical_not(d):
    return Call(d.tensor(d.shape(), np.bool_))


@case("LogicalAnd LogicalOr")
def logic(d):
    return Call(*(d.tensor(shape, np.bool_) for shape in d.broadcastable(2)))


@case(
    "Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterEqual LeftShift Less LessEqual Maximum "
    "Minimum Mul MulNoNan NotEqual RightShift SquaredDifference Sub DivNoNan Xdivy Xlog1py Xlogy"
)
def binary(d):
    dtype = d.dtype()
    return Call(*(d.tensor(shape, dtype, corners=True) for shape in d.broadcastable(2)))


@case("Div FloorDiv FloorMod Mod RealDiv TruncateDiv TruncateMod")
def division(d):
    # A quotient rounded to 16 bits may land on the other side of a whole number.
    dtype = d.dtype(NUMBERS if d.op in ("Div", "RealDiv") else [F32, F64, *INTEGERS])
    x, y = (d.tensor(shape, dtype, -20, 20, corners=True) for shape in d.broadcastable(2))
    return Call(x, np.where(y == 0, dtype(3), y) if dtype in INTEGERS else y)


@case("Pow", tolerance=5)
def power(d):
    dtype, (first, second) = d.dtype(NUMBERS), d.broadcastable(2)
    exponent = d.tensor(second, dtype, 0, 40) if dtype in INTEGERS else d.tensor(second, dtype, -2, 2, corners=True)
    return Call(d.tensor(first, dtype, corners=True), exponent)


@case("ApproximateEqual")
def approximate_equal(d):
    shape, dtype = d.shape(), d.dtype([F32, F64])
    return Call(d.tensor(shape, dtype, corners=True), d.tensor(shape, dtype), tolerance=2.0)


@case("AddN")
def add_all(d):
    shape, dtype = d.shape(), d.dtype(NUMBERS)
    parts = tuple(d.tensor(shape, dtype) for _ in range(d.int(1, 4)))
    return Call(parts)


@case("Cast")
def cast(d):
    source, target = (d.choice(*NUMBERS, np.bool_) for _ in range(2))
    is_defined_for_all = source in INTEGERS or target not in INTEGERS
    low = 0 if np.dtype(target).kind == "u" else -100
    return Call(d.tensor(d.shape(), source, low, 100, corners=is_defined_for_all), DstT=target)


@case("ClipByValue")
def clip(d):
    shape, dtype = d.shape(), d.dtype(REALS)
    low, high = (d.tensor(d.choice([], shape), dtype, *bounds) for bounds in [(-3, 1), (1, 3)])
    return Call(d.tensor(shape, dtype, corners=True), low, high)


@case("CheckNumerics CheckNumericsV2")
def check_numerics(d):
    return Call(d.tensor(d.shape(), d.dtype(FLOATS)), message="not finite")


@case(
    "DebugGradientIdentity DeepCopy GuaranteeConst Identity OnesLike PreventGradient Rank Snapshot "
    "StopGradient ToBool ZerosLike"
)
def any_tensor(d):
    return Call(d.tensor(d.shape(), d.dtype(), corners=True))


@case("Select")
def select(d):
    shape, dtype = d.shape(), d.dtype()
    condition = d.tensor(d.choice(shape, shape[:1], []), np.bool_)
    return Call(condition, d.tensor(shape, dtype, corners=True), d.tensor(shape, dtype, corners=True))


@case("SelectV2")
def select_with_broadcast(d):
    shapes, dtype = d.broadcastable(3), d.dtype(EVERYTHING)
    return Call(d.tensor(shapes[0], np.bool_), *(d.tensor(shape, dtype, corners=True) for shape in shapes[1:]))


@case(
    "EluGrad InvGrad LeakyReluGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad SigmoidGrad "
    "SoftplusGrad SoftsignGrad SqrtGrad TanhGrad"
)
def gradient(d):
    shape, dtype = d.shape(), d.dtype(FLOATS + COMPLEX)
    attrs = {"alpha": 0.25} if d.op == "LeakyReluGrad" else {}
    return Call(d.tensor(shape, dtype), d.tensor(shape, dtype, -7, 7), **attrs)


@case("Softmax LogSoftmax")
def softmax(d):
    return Call(d.tensor([*d.shape(0, 2), d.size(1)], d.dtype(FLOATS), -20, 20))


@case("SoftmaxCrossEntropyWithLogits")
def cross_entropy(d):
    shape, dtype = [d.size(), d.size(1)], d.dtype(FLOATS)
    return Call(d.tensor(shape, dtype), d.tensor(shape, dtype, 0, 1))


@case("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(d):
    batch, classes = d.size(), d.size(1)
    return Call(d.tensor([batch, classes], d.dtype(FLOATS)), d.indices([batch], classes))


@case("Complex")
def make_complex(d):
    whole, part = d.choice((np.complex64, F32), (np.complex128, F64))
    return Call(*(d.tensor(shape, part, corners=True) for shape in d.broadcastable(2)), Tout=whole)


@case("Angle ComplexAbs Conj Imag Real")
def take_apart(d):
    whole, part = d.choice((np.complex64, F32), (np.complex128, F64))
    return Call(d.tensor(d.shape(), whole), **({} if d.op == "Conj" else {"Tout": part}))


@case("Bitcast", tolerance=0)
def bitcast(d):
    source, target = (d.choice(F32, I32, I64, F64, np.float16, *INTEGERS) for _ in range(2))
    ratio = np.dtype(target).itemsize // np.dtype(source).itemsize
    x = d.tensor(d.shape() + [ratio] * (ratio > 1), source, corners=True)
    return Call(x if source in INTEGERS else np.where(np.isnan(x), source(-0.0), x), type=target)
