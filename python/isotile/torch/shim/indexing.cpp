// The forms that take indices. One that is out of range is a fault of the stream.
#include "native.h"

namespace npu {
namespace {

struct Indexing {
    Tensor self, index;
    int64_t axis;

    explicit Indexing(const Call &call)
        : self(call.tensor("self")), index(call.tensor("index")),
          axis(c10::maybe_wrap_dim(call["dim"].toInt(), self.dim())) {
        need(self.dim() > 0 &&
             (index.scalar_type() == at::kLong || index.scalar_type() == at::kInt));
    }

    // For an index that lists whole slices: the shape of those.
    at::DimVector slices() {
        need(index.dim() <= 1);
        index = index.dim() ? index : index.unsqueeze(0);
        at::DimVector sizes(self.sizes());
        sizes[axis] = index.numel();
        return sizes;
    }

    // For an index of single elements, which may be longer than `tensor` only along one axis.
    void need_within(const Tensor &tensor, int64_t free_axis) const {
        need(index.dim() == tensor.dim());
        for (int64_t i = 0; i < index.dim(); i++)
            need(i == free_axis || index.size(i) <= tensor.size(i));
    }
};

} // namespace

void index_select(Call &call) {
    Indexing x(call);
    Tensor out = call.result(x.slices(), x.self.scalar_type());
    call.run(Launch().in(x.self).integer(x.axis).in(x.index).out(out));
}

void index_change(Call &call) {
    Indexing x(call);
    Tensor source = call.tensor("source");
    at::DimVector sizes = x.slices();
    need(source.dtype() == x.self.dtype() && source.sizes() == at::IntArrayRef(sizes));
    Tensor out = call.result(x.self.sizes(), x.self.scalar_type());
    if (call["alpha"].isNone())
        call.run(Launch()
                     .out(out.is_same(x.self) ? out : out.copy_(x.self))
                     .integer(x.axis)
                     .in(x.index)
                     .in(source));
    else
        call.run(Launch()
                     .in(x.self)
                     .integer(x.axis)
                     .in(x.index)
                     .in(source)
                     .scalar(call.scalar("alpha"))
                     .out(out));
}

void gather(Call &call) {
    Indexing x(call);
    x.need_within(x.self, x.axis);
    call.run(Launch().in(x.self).integer(x.axis).in(x.index).out(
        call.result(x.index.sizes(), x.self.scalar_type())));
}

void scatter(Call &call) {
    Indexing x(call);
    Tensor source =
        call["value"].isNone()
            ? call.tensor("src")
            : empty({}, x.self.scalar_type()).fill_(call.scalar("value")).expand_as(x.index);
    need(source.dtype() == x.self.dtype());
    x.need_within(x.self, x.axis);
    x.need_within(source, -1);
    call.run(Launch().in(x.self).integer(x.axis).in(x.index).in(source).out(
        call.result(x.self.sizes(), x.self.scalar_type())));
}

} // namespace npu
