// The forms that work on each element. TensorIterator gives them torch's broadcasting, promotion,
// layouts and errors.
#include "native.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ScalarOps.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/TypeProperties.h>

#include <cfloat>

namespace npu {
namespace {

using Operands = c10::SmallVector<Tensor, 3>;

// A number becomes a CPU tensor that promotes as a number does.
Operands take_operands(const Call &call, size_t first, size_t end) {
    Operands operands;
    for (const c10::IValue &argument : call.arguments.slice(first, end - first)) {
        operands.push_back(argument.isTensor()
                               ? argument.toTensor()
                               : at::native::wrapped_scalar_tensor(argument.toScalar()));
        need(can_describe(operands.back()));
    }
    return operands;
}

at::ScalarType promoted_type(const Operands &operands) {
    at::native::ResultTypeState state;
    for (const Tensor &operand : operands)
        state = at::native::update_result_type_state(operand, state);
    return at::native::result_type(state);
}

Tensor on_device(const Call &call, const Tensor &operand, at::ScalarType type) {
    if (!operand.is_cpu())
        return operand.scalar_type() == type ? operand : operand.to(type);
    static const int which = eager_find_operator("InplaceFillScalar");
    Tensor filled = empty({}, type);
    Launch().out(filled).scalar(operand.item()).run(call.device, call.native.name.c_str(), which);
    return filled;
}

Tensor broadcast_result(Call &call, const Operands &operands, at::ScalarType type) {
    Tensor given = call.destination();
    need(!given.defined() || (can_describe(given) && c10::canCast(type, given.scalar_type())));
    at::TensorIteratorConfig config;
    config.set_check_mem_overlap(true)
        .check_all_same_dtype(false)
        .check_all_same_device(false)
        .add_owned_output(given);
    if (!given.defined())
        config.declare_static_dtype_and_device(type, call.device);
    for (const Tensor &operand : operands)
        config.add_const_input(operand);
    return call.results.emplace_back(config.build().output());
}

// The arguments after the operands, such as alpha.
void add_parameters(const Call &call, size_t first, at::ScalarType type, Launch &launch) {
    for (const c10::IValue &argument : call.arguments.slice(first))
        if (argument.isString()) {
            need(argument.toStringRef() == "none" || argument.toStringRef() == "tanh");
            launch.integer(argument.toStringRef() == "tanh");
        } else if (argument.isScalar()) {
            need(at::isFloatingType(type) ? !argument.isBool() : argument.isInt());
            launch.scalar(Call::plain(argument.toScalar()));
        }
}

// Whether torch takes the value for an element of this type without an error.
bool fits(const at::Scalar &value, at::ScalarType type) {
    double real = value.toDouble();
    if (type == at::kDouble || type == at::kBool || (type == at::kLong && !value.isFloatingPoint()))
        return true;
    if (is_float(type))
        return !std::isfinite(real) || std::abs(real) <= (type == at::kHalf    ? 65504
                                                          : type == at::kFloat ? FLT_MAX
                                                                               : 0x1.fep127);
    double limit =
        std::ldexp(1, static_cast<int>(8 * c10::elementSize(type)) - (type != at::kByte));
    return real >= (type == at::kByte ? 0 : -limit) && real <= limit - 1;
}

} // namespace

void pointwise(Call &call) {
    unsigned traits = call.native.row.traits;
    Operands operands = take_operands(call, 0, traits & kArity);
    at::ScalarType type = promoted_type(operands);
    if ((traits & kToFloat) && !at::isFloatingType(type))
        type = c10::get_default_dtype_as_scalartype();
    need(!(traits & (at::isFloatingType(type) ? kOnlyWhole : kOnlyReal)) &&
         !((traits & kNoBool) && type == at::kBool));
    bool takes_scalar =
        call.native.which_with_scalar >= 0 && operands[1].is_cpu() && !operands[0].is_cpu();
    Launch launch;
    for (size_t i = 0; i < operands.size(); i++)
        if (takes_scalar && i == 1)
            launch.scalar((traits & kToBool ? operands[i].to(type) : operands[i]).item());
        else
            launch.in(on_device(call, operands[i], type));
    add_parameters(call, operands.size(), type, launch);
    launch.out(broadcast_result(call, operands, traits & kToBool ? at::kBool : type));
    launch.run(call.device, call.native.name.c_str(),
               takes_scalar ? call.native.which_with_scalar : call.native.which);
}

void clamp(Call &call) {
    Tensor self = call.tensor("self");
    need(self.scalar_type() != at::kBool && !(call["min"].isNone() && call["max"].isNone()));
    Launch launch;
    launch.in(self);
    for (const char *name : {"min", "max"})
        if (call[name].isNone()) {
            launch.absent();
        } else {
            need((self.is_floating_point() || call[name].isInt()) &&
                 fits(call.scalar(name), self.scalar_type()));
            launch.scalar(call.scalar(name));
        }
    call.run(launch.out(broadcast_result(call, {self}, self.scalar_type())));
}

void where(Call &call) {
    Tensor condition = call.tensor("condition");
    Operands values = take_operands(call, 1, 3);
    at::ScalarType type = promoted_type(values);
    need(condition.scalar_type() == at::kBool);
    Tensor out = broadcast_result(call, {condition, values[0], values[1]}, type);
    call.run(Launch()
                 .in(condition)
                 .in(on_device(call, values[0], type))
                 .in(on_device(call, values[1], type))
                 .out(out));
}

// An expanded tensor can be filled, but ACLNN must not be given an element twice.
void fill(Call &call) {
    Tensor self = call.results.emplace_back(call.tensor("self"));
    at::Scalar value = call["value"].isNone() ? 0 : call.scalar("value");
    need(fits(value, self.scalar_type()));
    at::DimVector sizes(self.sizes());
    for (int64_t i = 0; i < self.dim(); i++)
        sizes[i] = self.stride(i) ? sizes[i] : std::min<int64_t>(sizes[i], 1);
    call.run(Launch()
                 .view(self.mutable_data_ptr(), self.scalar_type(), sizes, self.strides(), true)
                 .scalar(value));
}

void masked_fill(Call &call) {
    Tensor self = call.tensor("self"), mask = call.tensor("mask");
    at::Scalar value = call.scalar("value");
    need(mask.scalar_type() == at::kBool && at::is_expandable_to(mask.sizes(), self.sizes()) &&
         fits(value, self.scalar_type()));
    if (self.scalar_type() == at::kBool)
        value = value.toDouble() != 0;
    call.run(Launch().out(call.result(self.sizes(), self.scalar_type())).in(mask).scalar(value));
}

} // namespace npu
