// The table from ATen's operators to ACLNN's.
#include "native.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <sstream>

namespace npu {
namespace {

// The functional, in-place and out= overloads, in the ways that ATen names them.
#define PLAIN(name) name " " name "_ " name ".out"
#define TENSOR(name) name ".Tensor " name "_.Tensor " name ".out"
#define EITHER(name)                                                                               \
    name ".Tensor " name "_.Tensor " name ".Tensor_out " name ".Scalar " name "_.Scalar " name     \
         ".Scalar_out"
#define NO_SELF(name) name " " name ".out"
#define SLOPE(name) name " " name ".grad_input"

constexpr unsigned kMath = kUnary | kToFloat, kActivation = kUnary | kOnlyReal,
                   kComparison = kBinary | kToBool;

// clang-format off
constexpr Row kRows[] = {
    {PLAIN("abs"), pointwise, "Abs", kUnary | kNoBool},
    {PLAIN("neg"), pointwise, "Neg", kUnary | kNoBool},
    {"relu relu_", pointwise, "Relu", kUnary | kNoBool},
    {PLAIN("floor"), pointwise, "Floor", kUnary | kNoBool},
    {PLAIN("ceil"), pointwise, "Ceil", kUnary | kNoBool},
    {PLAIN("sqrt"), pointwise, "Sqrt", kMath},
    {PLAIN("rsqrt"), pointwise, "Rsqrt", kMath},
    {PLAIN("reciprocal"), pointwise, "Reciprocal", kMath},
    {PLAIN("exp"), pointwise, "Exp", kMath},
    {PLAIN("log"), pointwise, "Log", kMath},
    {PLAIN("log1p"), pointwise, "Log1p", kMath},
    {PLAIN("sin"), pointwise, "Sin", kMath},
    {PLAIN("cos"), pointwise, "Cos", kMath},
    {PLAIN("tanh"), pointwise, "Tanh", kMath},
    {PLAIN("erf"), pointwise, "Erf", kMath},
    {PLAIN("sigmoid"), pointwise, "Sigmoid", kMath},
    {PLAIN("silu"), pointwise, "Silu", kActivation},
    {PLAIN("gelu"), pointwise, "GeluV2", kActivation},
    {PLAIN("hardsigmoid"), pointwise, "Hardsigmoid", kActivation},
    {PLAIN("hardswish"), pointwise, "Hardswish", kActivation},
    {PLAIN("leaky_relu"), pointwise, "LeakyRelu", kActivation},
    {PLAIN("elu"), pointwise, "Elu", kActivation},
    {NO_SELF("softplus"), pointwise, "Softplus", kActivation},

    {TENSOR("add"), pointwise, "Add", kBinary, "Adds"},
    {TENSOR("sub"), pointwise, "Sub", kBinary | kNoBool, "Subs"},
    {TENSOR("mul"), pointwise, "Mul", kBinary, "Muls"},
    {TENSOR("div"), pointwise, "Div", kBinary | kToFloat, "Divs"},
    {"pow.Tensor_Tensor pow_.Tensor pow.Tensor_Tensor_out pow.Tensor_Scalar pow_.Scalar "
     "pow.Tensor_Scalar_out pow.Scalar pow.Scalar_out",
     pointwise, "PowTensorTensor", kBinary | kOnlyReal, "PowTensorScalar"},
    {NO_SELF("maximum"), pointwise, "Maximum", kBinary},
    {NO_SELF("minimum"), pointwise, "Minimum", kBinary},
    {PLAIN("addcmul"), pointwise, "Addcmul", kTernary | kNoBool},
    {PLAIN("addcdiv"), pointwise, "Addcdiv", kTernary | kOnlyReal},
    {"lerp.Scalar lerp_.Scalar lerp.Scalar_out", pointwise, "Lerps", kBinary | kOnlyReal},
    {PLAIN("clamp") " " PLAIN("clamp_min") " " PLAIN("clamp_max"), clamp, "Clamp"},

    {EITHER("eq"), pointwise, "EqTensor", kComparison, "EqScalar"},
    {EITHER("ne"), pointwise, "NeTensor", kComparison, "NeScalar"},
    {EITHER("lt"), pointwise, "LtTensor", kComparison, "LtScalar"},
    {EITHER("le"), pointwise, "LeTensor", kComparison, "LeScalar"},
    {EITHER("gt"), pointwise, "GtTensor", kComparison, "GtScalar"},
    {EITHER("ge"), pointwise, "GeTensor", kComparison, "GeScalar"},
    {PLAIN("logical_and"), pointwise, "LogicalAnd", kComparison},
    {PLAIN("logical_or"), pointwise, "LogicalOr", kComparison},
    {PLAIN("logical_not"), pointwise, "LogicalNot", kUnary | kToBool},
    {EITHER("bitwise_and"), pointwise, "BitwiseAndTensor", kBinary | kOnlyWhole},
    {EITHER("bitwise_or"), pointwise, "BitwiseOrTensor", kBinary | kOnlyWhole},
    {EITHER("bitwise_xor"), pointwise, "BitwiseXorTensor", kBinary | kOnlyWhole},
    {PLAIN("bitwise_not"), pointwise, "BitwiseNot", kUnary | kOnlyWhole},

    {SLOPE("tanh_backward"), pointwise, "TanhBackward", kBinary | kOnlyReal},
    {SLOPE("sigmoid_backward"), pointwise, "SigmoidBackward", kBinary | kOnlyReal},
    {SLOPE("silu_backward"), pointwise, "SiluBackward", kBinary | kOnlyReal},
    {SLOPE("threshold_backward"), pointwise, "ThresholdBackward", kBinary | kOnlyReal},

    {"where.self where.self_out", where, "SWhere"},
    {"fill_.Scalar zero_", fill, "InplaceFillScalar"},
    {"masked_fill_.Scalar", masked_fill, "InplaceMaskedFillScalar"},

    {"sum.dim_IntList sum.IntList_out", sum, "ReduceSum"},
    {"mean.dim mean.out", sum, "Mean", kOnlyReal},
    {NO_SELF("amax") " max", extreme, "Amax"},
    {NO_SELF("amin") " min", extreme, "Amin"},
    {"any any.dim any.dims any.out any.all_out", truth, "Any"},
    {"all all.dim all.dims all.out all.all_out", truth, "All"},
    {NO_SELF("linalg_vector_norm"), norm, "Norm"},
    {NO_SELF("argmax"), arg_max, "ArgMax"},
    {PLAIN("cumsum"), cumsum, "Cumsum"},
    {"topk topk.values", topk, "Topk"},
    {NO_SELF("_softmax"), softmax, "Softmax"},
    {NO_SELF("_log_softmax"), softmax, "LogSoftmax"},
    {"native_layer_norm", layer_norm, "LayerNorm"},

    {NO_SELF("mm"), product, "Mm", kBinary},
    {PLAIN("addmm"), product, "Addmm", kBinary},
    {NO_SELF("bmm"), product, "BatchMatMul", kTernary},
    {PLAIN("tril"), triangle, "Tril"},
    {PLAIN("triu"), triangle, "Triu"},
    {NO_SELF("cat"), cat, "Cat"},
    {"arange.start_out", arange, "Arange"},

    {NO_SELF("index_select"), index_select, "IndexSelect"},
    {PLAIN("index_copy"), index_change, "InplaceIndexCopy"},
    {PLAIN("index_add"), index_change, "IndexAdd"},
    {NO_SELF("gather"), gather, "Gather"},
    {"scatter.src scatter_.src scatter.src_out scatter.value scatter_.value scatter.value_out",
     scatter, "Scatter"},
    {PLAIN("scatter_add"), scatter, "ScatterAdd"},
};
// clang-format on

struct Kernel final : c10::OperatorKernel {
    Native native;

    explicit Kernel(Native given) : native(std::move(given)) {
    }

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet, Stack *stack) const {
        const c10::FunctionSchema &schema = op.schema();
        auto arguments = torch::jit::last(stack, schema.arguments().size());
        Call call{native, schema, arguments, common_device(schema, arguments)};
        c10::DeviceGuard guard(call.device);
        try {
            native.row.form(call);
        } catch (const Unsuited &) {
            run_on_cpu(op, stack);
            return;
        }
        torch::jit::drop(stack, arguments.size());
        for (Tensor &result : call.results)
            stack->emplace_back(std::move(result));
    }
};

std::string registered; // a line for each overload, with its ACLNN operator

} // namespace

// A row whose operator this release of CANN lacks is left to the CPU.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
    for (const Row &row : kRows) {
        int which = eager_find_operator(row.aclnn),
            with_scalar = row.with_scalar ? eager_find_operator(row.with_scalar) : -1;
        std::istringstream names(which < 0 ? "" : row.names);
        for (std::string name; names >> name;) {
            Native native{row, "aten::" + name.substr(0, name.find('.')), which, with_scalar};
            library.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                           std::make_unique<Kernel>(std::move(native))));
            registered += name + " " + row.aclnn + "\n";
        }
    }
}

SHIM_API const char *shim_operators() {
    return registered.c_str();
}

} // namespace npu
