// The forms that work along axes.
#include "native.h"

namespace npu {
namespace {

// A tensor of rank 0 is given one axis, which is never kept.
struct Reduction {
    Tensor x;
    at::DimVector axes, sizes; // of the result
    bool keeps_axes = false, is_empty = false;

    explicit Reduction(const Call &call) : x(call.tensor("self")) {
        const c10::IValue &dim = call["dim"];
        unsigned set = 0;
        for (int64_t axis : dim.isInt()    ? at::DimVector{dim.toInt()}
                            : dim.isNone() ? at::DimVector{}
                                           : dim.toDimVector()) {
            unsigned bit = 1u << c10::maybe_wrap_dim(axis, x.dim());
            need(!(set & bit));
            set |= bit;
        }
        keeps_axes = x.dim() > 0 && call["keepdim"].isBool() && call["keepdim"].toBool();
        x = x.dim() ? x : x.unsqueeze(0);
        for (int64_t axis = 0; axis < x.dim(); axis++) {
            bool is_reduced = !set || (set >> axis & 1);
            if (is_reduced)
                axes.push_back(axis);
            if (!is_reduced || keeps_axes)
                sizes.push_back(is_reduced ? 1 : x.size(axis));
            is_empty |= is_reduced && x.size(axis) == 0;
        }
    }
};

at::ScalarType sum_type(const Call &call, const Tensor &x) {
    at::ScalarType type = call["dtype"].toOptional<at::ScalarType>().value_or(
        x.is_floating_point() ? x.scalar_type() : at::kLong);
    need(type != at::kBool && acl_type(type) >= 0);
    return type;
}

} // namespace

void sum(Call &call) {
    Reduction r(call);
    at::ScalarType type = sum_type(call, r.x);
    need(!(call.native.row.traits & kOnlyReal) || at::isFloatingType(type));
    Tensor out = call.result(r.sizes, type);
    call.run(Launch()
                 .in(r.x.to(type))
                 .array(r.axes)
                 .integer(r.keeps_axes)
                 .integer(acl_type(type))
                 .out(out));
}

void extreme(Call &call) {
    Reduction r(call);
    need(!r.is_empty);
    call.run(Launch()
                 .in(r.x)
                 .array(r.axes)
                 .integer(r.keeps_axes)
                 .out(call.result(r.sizes, r.x.scalar_type())));
}

void truth(Call &call) {
    Reduction r(call);
    need(!call["dim"].isList() || !call["dim"].toListRef().empty()); // here that means no axis
    Tensor out = call.result(r.sizes, r.x.scalar_type() == at::kByte ? at::kByte : at::kBool);
    call.run(Launch().in(r.x).array(r.axes).integer(r.keeps_axes).out(out));
}

void norm(Call &call) {
    Reduction r(call);
    at::ScalarType type = sum_type(call, r.x);
    double order = call.scalar("ord").toDouble();
    need(is_float(r.x.scalar_type()) && (type == r.x.scalar_type() || type == at::kFloat));
    need(r.x.numel() > 0 || (order >= 0 && std::isfinite(order)));
    Tensor out = call.result(r.sizes, type);
    call.run(Launch().in(r.x.to(type)).scalar(order).array(r.axes).integer(r.keeps_axes).out(out));
}

void arg_max(Call &call) {
    Reduction r(call);
    need(!r.is_empty && r.x.scalar_type() != at::kBool);
    Tensor out = call.result(r.sizes, at::kLong);
    if (call["dim"].isNone())
        call.run(Launch()
                     .in(r.x.reshape(-1))
                     .integer(0)
                     .integer(false)
                     .out(out.view(at::IntArrayRef{})));
    else
        call.run(Launch().in(r.x).integer(r.axes[0]).integer(r.keeps_axes).out(out));
}

void cumsum(Call &call) {
    Tensor x = call.tensor("self");
    int64_t axis = c10::maybe_wrap_dim(call["dim"].toInt(), x.dim());
    at::ScalarType type = sum_type(call, x);
    Tensor out = call.result(x.sizes(), type);
    call.run(Launch().in(x.to(type)).integer(axis).integer(acl_type(type)).out(out));
}

void topk(Call &call) {
    Tensor x = call.tensor("self");
    int64_t axis = c10::maybe_wrap_dim(call["dim"].toInt(), x.dim()), k = call["k"].toInt();
    need(x.dim() > 0 && k >= 0 && k <= x.size(axis) && x.scalar_type() != at::kBool);
    at::DimVector sizes(x.sizes());
    sizes[axis] = k;
    Tensor values = call.result(sizes, x.scalar_type()), indices = call.result(sizes, at::kLong);
    call.run(Launch()
                 .in(x)
                 .integer(k)
                 .integer(axis)
                 .integer(call["largest"].toBool())
                 .out(values)
                 .out(indices));
}

void softmax(Call &call) {
    Tensor x = call.tensor("self");
    int64_t axis = c10::maybe_wrap_dim(call["dim"].toInt(), x.dim());
    need(is_float(x.scalar_type()));
    x = call["half_to_float"].toBool() ? x.to(at::kFloat) : x;
    call.run(Launch().in(x).integer(axis).out(call.result(x.sizes(), x.scalar_type())));
}

void layer_norm(Call &call) {
    Tensor x = call.tensor("input"), weight = call.tensor("weight"), bias = call.tensor("bias");
    at::DimVector row = call["normalized_shape"].toDimVector(), statistics(x.sizes());
    need(is_float(x.scalar_type()) && !row.empty() && row.size() <= statistics.size() &&
         c10::multiply_integers(row) > 0);
    size_t first = statistics.size() - row.size();
    need(x.sizes().slice(first) == at::IntArrayRef(row));
    for (const Tensor &vector : {weight, bias})
        need(!vector.defined() ||
             (vector.sizes() == at::IntArrayRef(row) &&
              (vector.dtype() == x.dtype() || vector.scalar_type() == at::kFloat)));
    std::fill(statistics.begin() + first, statistics.end(), 1);
    Tensor out = call.result(x.sizes(), x.scalar_type());
    Tensor mean = call.result(statistics, at::kFloat), rstd = call.result(statistics, at::kFloat);
    call.run(Launch()
                 .in(x)
                 .array(row)
                 .in(weight)
                 .in(bias)
                 .real(call["eps"].toDouble())
                 .out(out)
                 .out(mean)
                 .out(rstd));
}

} // namespace npu
