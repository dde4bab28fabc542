// launch: torch's values as the operands of one ACLNN call.
#pragma once

#include "shim.h"

#include <bit>

namespace npu {

// The aclDataType, or -1.
inline int acl_type(at::ScalarType type) {
    constexpr std::pair<at::ScalarType, int> kTypes[] = {
        {at::kFloat, 0}, {at::kHalf, 1}, {at::kChar, 2},    {at::kInt, 3},   {at::kByte, 4},
        {at::kShort, 6}, {at::kLong, 9}, {at::kDouble, 11}, {at::kBool, 12}, {at::kBFloat16, 27}};
    for (auto [known, code] : kTypes)
        if (known == type)
            return code;
    return -1;
}

inline bool can_describe(const Tensor &tensor) {
    return acl_type(tensor.scalar_type()) >= 0 && tensor.dim() <= EAGER_MAX_RANK &&
           !tensor.is_neg();
}

// Each method appends an operand.
class Launch {
  public:
    Launch &view(const void *data, at::ScalarType type, at::IntArrayRef sizes,
                 at::IntArrayRef strides, bool is_written) {
        eager_operand &operand = add(EAGER_TENSOR, reinterpret_cast<int64_t>(data));
        operand.type = acl_type(type);
        operand.rank = sizes.size();
        operand.is_written = is_written;
        for (size_t i = 0; i < sizes.size(); i++) {
            operand.shape[i] = sizes[i];
            operand.strides[i] = sizes[i] > 1 ? strides[i] : 0;
        }
        writes |= is_written && c10::multiply_integers(sizes) > 0;
        return *this;
    }
    // The launch keeps the tensor, so that a temporary lasts until the work is queued.
    Launch &in(const Tensor &tensor) {
        if (!tensor.defined())
            return absent();
        kept.push_back(tensor);
        return view(tensor.const_data_ptr(), tensor.scalar_type(), tensor.sizes(), tensor.strides(),
                    false);
    }
    Launch &out(const Tensor &tensor) {
        return view(tensor.mutable_data_ptr(), tensor.scalar_type(), tensor.sizes(),
                    tensor.strides(), true);
    }
    Launch &scalar(const at::Scalar &value) {
        bool is_real = value.isFloatingPoint();
        add(EAGER_SCALAR, is_real ? std::bit_cast<int64_t>(value.toDouble()) : value.toLong())
            .type = acl_type(is_real             ? at::kDouble
                             : value.isBoolean() ? at::kBool
                                                 : at::kLong);
        return *this;
    }
    Launch &array(at::IntArrayRef values) {
        eager_operand &operand = add(EAGER_ARRAY, 0);
        operand.rank = values.size();
        std::copy(values.begin(), values.end(), operand.shape);
        return *this;
    }
    Launch &integer(int64_t value) {
        return add(EAGER_NUMBER, value), *this;
    }
    Launch &real(double value) {
        return integer(std::bit_cast<int64_t>(value));
    }
    Launch &list(size_t n_tensors) {
        return add(EAGER_LIST, static_cast<int64_t>(n_tensors)), *this;
    }
    Launch &absent() {
        return add(EAGER_ABSENT, 0), *this;
    }

    // On the device's current stream, unless there is nothing to write.
    void run(c10::Device device, const char *name, int which) const {
        TORCH_CHECK(which >= 0, name, " needs an operator that this release of CANN lacks");
        if (writes)
            EAGER(launch, current_stream(device), name, which, operands.data(), operands.size());
    }

  private:
    eager_operand &add(eager_kind kind, int64_t bits) {
        eager_operand &operand = operands.emplace_back(eager_operand{});
        operand.kind = kind;
        operand.integer = bits;
        return operand;
    }

    c10::SmallVector<eager_operand, 8> operands;
    c10::SmallVector<Tensor, 4> kept;
    bool writes = false;
};

} // namespace npu
