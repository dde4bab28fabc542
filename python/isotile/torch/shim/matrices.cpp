// The forms that multiply matrices or put them together.
#include "native.h"

#include <ATen/ExpandUtils.h>

namespace npu {

void product(Call &call) {
    bool has_addend = !call["mat1"].isNone();
    Tensor a = call.tensor(has_addend ? "mat1" : "self"), b = call.tensor("mat2");
    int64_t rank = call.native.row.traits & kArity;
    need(is_float(a.scalar_type()) && a.dtype() == b.dtype() && a.dim() == rank &&
         b.dim() == rank && a.size(-1) == b.size(-2) && (rank == 2 || a.size(0) == b.size(0)));
    at::DimVector sizes(a.sizes());
    sizes.back() = b.size(-1);
    if (!has_addend) {
        call.run(Launch().in(a).in(b).out(call.result(sizes, a.scalar_type())));
        return;
    }
    Tensor addend = call.tensor("self");
    need(addend.dtype() == a.dtype() && at::is_expandable_to(addend.sizes(), sizes));
    need(!addend.is_same(call.destination()) || addend.sizes() == at::IntArrayRef(sizes));
    call.run(Launch()
                 .in(addend)
                 .in(a)
                 .in(b)
                 .scalar(call.scalar("beta"))
                 .scalar(call.scalar("alpha"))
                 .out(call.result(sizes, a.scalar_type())));
}

void triangle(Call &call) {
    Tensor x = call.tensor("self");
    need(x.dim() >= 2);
    call.run(Launch()
                 .in(x)
                 .integer(call["diagonal"].toInt())
                 .out(call.result(x.sizes(), x.scalar_type())));
}

// A vector of no elements may stand among tensors of any shape.
void cat(Call &call) {
    std::vector<Tensor> parts = call["tensors"].toTensorVector();
    need(!parts.empty());
    at::ScalarType type = parts[0].scalar_type();
    for (const Tensor &part : parts) {
        need(!part.is_cpu() && can_describe(part) && part.dim() > 0);
        type = c10::promoteTypes(type, part.scalar_type());
    }
    std::erase_if(parts, [](const Tensor &part) { return part.dim() == 1 && part.numel() == 0; });
    if (parts.empty()) {
        call.result({0}, type);
        return;
    }
    at::DimVector sizes(parts[0].sizes());
    int64_t axis = c10::maybe_wrap_dim(call["dim"].toInt(), parts[0].dim()), length = 0;
    c10::MemoryFormat format = parts[0].suggest_memory_format();
    for (const Tensor &part : parts) {
        need(part.dim() == parts[0].dim());
        length += sizes[axis] = part.size(axis);
        need(part.sizes() == at::IntArrayRef(sizes));
        format = part.suggest_memory_format() == format ? format : c10::MemoryFormat::Contiguous;
    }
    sizes[axis] = length;
    Tensor given = call.destination();
    for (const Tensor &part : parts)
        need(!given.defined() || !given.is_alias_of(part));
    Tensor out = call.result(sizes, type);
    if (!given.defined())
        out.unsafeGetTensorImpl()->empty_tensor_restride(format);
    std::erase_if(parts, [](const Tensor &part) { return part.numel() == 0; });
    Launch launch;
    launch.list(parts.size());
    for (const Tensor &part : parts)
        launch.in(part.to(type));
    call.run(launch.integer(axis).out(out));
}

void arange(Call &call) {
    at::Scalar start = call.scalar("start"), end = call.scalar("end"), step = call.scalar("step");
    at::ScalarType type = call.tensor("out").scalar_type();
    double span = end.toDouble() - start.toDouble(), n_steps = span / step.toDouble();
    bool is_whole = start.isIntegral(false) && end.isIntegral(false) && step.isIntegral(false);
    need(n_steps >= 0 && std::isfinite(n_steps) &&
         std::abs(start.toDouble()) + std::abs(end.toDouble()) < 0x1p50);
    need(type != at::kBool && (is_whole || at::isFloatingType(type)));
    Tensor out = call.result({static_cast<int64_t>(std::ceil(n_steps))}, type);
    call.run(Launch().scalar(start).scalar(end).scalar(step).out(out));
}

} // namespace npu
