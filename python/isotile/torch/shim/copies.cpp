// Copies within a device, and to and from it.
#include "launch.h"

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>

namespace npu {
namespace {

constexpr const char *kCopyName = "aten::copy_";

void launch_copy(c10::Device device, const Launch &launch) {
    static const int which = eager_find_operator("InplaceCopy");
    launch.run(device, kCopyName, which);
}

// Whether the same bytes mean the same values in both.
bool lie_alike(const Tensor &a, const Tensor &b) {
    bool are_alike =
        a.dtype() == b.dtype() && a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg();
    for (int64_t i = 0; are_alike && i < a.dim(); i++)
        are_alike = a.size(i) == 1 || a.stride(i) == b.stride(i);
    return are_alike;
}

Tensor host_twin(const Tensor &tensor) {
    Tensor twin =
        at::detail::empty_strided_cpu(tensor.sizes(), tensor.strides(), tensor.scalar_type());
    twin._set_conj(tensor.is_conj());
    twin._set_neg(tensor.is_neg());
    return twin;
}

// Moves all bytes that two tensors which lie alike span.
void transfer(const Tensor &on_device, const Tensor &on_host, bool is_upload, bool is_blocking) {
    struct eager_copy copy = {.device_data = is_upload
                                                 ? on_device.mutable_data_ptr()
                                                 : const_cast<void *>(on_device.const_data_ptr()),
                              .host_data = is_upload ? const_cast<void *>(on_host.const_data_ptr())
                                                     : on_host.mutable_data_ptr(),
                              .n_bytes = at::detail::computeStorageNbytes(
                                  on_host.sizes(), on_host.strides(), on_host.itemsize()),
                              .is_upload = is_upload,
                              .is_blocking = is_blocking,
                              .pinned = allocation_of(on_host.storage().data_ptr())};
    EAGER(copy, current_stream(on_device.device()), &copy);
}

Tensor download_twin(const Tensor &tensor) {
    Tensor twin = host_twin(tensor);
    transfer(tensor, twin, false, true);
    return twin;
}

// Returns whether the device could do it. Other types than ACL's pass as integers.
bool copy_on_device(const Tensor &to, const Tensor &from) {
    bool is_plain = to.dtype() == from.dtype() && to.is_conj() == from.is_conj() &&
                    to.is_neg() == from.is_neg();
    if (can_describe(to) && can_describe(from)) {
        launch_copy(to.device(), Launch().out(to).in(from));
    } else if (lie_alike(to, from) && to.is_non_overlapping_and_dense()) {
        copy_bytes(to.device(), to.mutable_data_ptr(), from.const_data_ptr(), to.nbytes());
    } else if (is_plain && to.itemsize() <= sizeof(int64_t) && to.dim() <= EAGER_MAX_RANK) {
        at::ScalarType type =
            std::array{at::kChar, at::kShort, at::kInt, at::kLong}[std::countr_zero(to.itemsize())];
        launch_copy(to.device(),
                    Launch()
                        .view(to.mutable_data_ptr(), type, to.sizes(), to.strides(), true)
                        .view(from.const_data_ptr(), type, from.sizes(), from.strides(), false));
    } else {
        return false;
    }
    return true;
}

void upload(const Tensor &to, const Tensor &from, bool is_blocking) {
    if (to.is_non_overlapping_and_dense()) {
        transfer(to, lie_alike(to, from) ? from : host_twin(to).copy_(from), true, is_blocking);
        return;
    }
    Tensor dense = empty(to.sizes(), to.scalar_type());
    upload(dense, from, is_blocking);
    if (!copy_on_device(to, dense))
        transfer(to, download_twin(to).copy_(from), true, is_blocking);
    else if (is_blocking)
        EAGER(stream_synchronize, current_stream(to.device()));
}

void download(const Tensor &to, Tensor from, bool is_blocking) {
    if (!from.is_non_overlapping_and_dense()) {
        Tensor dense = empty(from.sizes(), from.scalar_type());
        if (copy_on_device(dense, from))
            from = dense;
    }
    if (from.is_non_overlapping_and_dense() && lie_alike(to, from))
        transfer(from, to, false, is_blocking);
    else
        to.copy_(download_twin(from));
}

Tensor copy_from(const Tensor &source, const Tensor &to, bool non_blocking) {
    Tensor from = source.sizes() == to.sizes() ? source : source.expand(to.sizes());
    if (to.numel() == 0)
        return to;
    at::assert_no_internal_overlap(to);
    c10::DeviceGuard guard(to.is_cpu() ? from.device() : to.device());
    // A fallback's result is queued as an operator's would be, so that a missing wait still shows.
    bool is_blocking = !non_blocking && !(is_falling_back() && !to.is_cpu());
    if (to.is_cpu()) {
        download(to, from, is_blocking);
    } else if (from.device() != to.device()) {
        upload(to, from.cpu(), is_blocking);
    } else {
        at::assert_no_partial_overlap(to, from);
        if (!copy_on_device(to, from)) {
            count_fallback(to.device(), kCopyName);
            upload(to, download_twin(from), false);
        }
    }
    return to;
}

Tensor copy_from_and_resize(const Tensor &from, const Tensor &to) {
    return copy_from(from, to.resize_(from.sizes()), false);
}

at::Scalar read_scalar(const Tensor &self) {
    TORCH_CHECK(self.numel() > 0, "a Tensor with 0 elements cannot be converted to Scalar");
    return download_twin(self.as_strided({}, {})).item();
}

} // namespace

void copy_bytes(c10::Device device, void *to, const void *from, size_t n_bytes) {
    auto n = static_cast<int64_t>(n_bytes);
    launch_copy(
        device,
        Launch().view(to, at::kByte, {n}, {1}, true).view(from, at::kByte, {n}, {1}, false));
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
    library.impl("_copy_from", copy_from);
    library.impl("_copy_from_and_resize", copy_from_and_resize);
    library.impl("_local_scalar_dense", read_scalar);
}

// These keys resolve their bit by a copy, so a copy must see the bit itself.
TORCH_LIBRARY_IMPL(aten, Conjugate, library) {
    library.impl("_copy_from", torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, Negative, library) {
    library.impl("_copy_from", torch::CppFunction::makeFallthrough());
}

} // namespace npu
