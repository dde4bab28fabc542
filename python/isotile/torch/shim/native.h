// native: one call of an ATen operator that is a row of the table in operators.cpp.
//
// A row's form turns the call into a launch. Forms handle only what is valid and what ACLNN takes.
// For all else they throw Unsuited before they change a tensor, and the CPU then gives the result
// or torch's own error.
#pragma once

#include "launch.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>

namespace npu {

struct Unsuited {};

inline void need(bool condition) {
    if (!condition)
        throw Unsuited{};
}

inline bool is_float(at::ScalarType type) {
    return type == at::kFloat || type == at::kHalf || type == at::kBFloat16;
}

class Call;
using Form = void(Call &call);

// What a row says of types. Its arity is how many arguments broadcast, or the rank of a product.
enum Traits : unsigned {
    kUnary = 1,
    kBinary = 2,
    kTernary = 3,
    kArity = 3,
    kToFloat = 4, // integers give reals
    kToBool = 8,
    kOnlyReal = 16,
    kOnlyWhole = 32,
    kNoBool = 64
};

struct Row {
    const char *names; // of ATen's overloads, with spaces between
    Form *form;
    const char *aclnn;
    unsigned traits = 0;
    const char *with_scalar = nullptr; // the operator for a second operand that is a number
};

struct Native {
    const Row &row;
    std::string name;
    int which, which_with_scalar;
};

class Call {
  public:
    const Native &native;
    const c10::FunctionSchema &schema;
    c10::ArrayRef<c10::IValue> arguments;
    c10::Device device;
    c10::SmallVector<Tensor, 3> results;

    // None if the overload has no such argument.
    const c10::IValue &operator[](std::string_view name) const {
        static const c10::IValue none;
        for (size_t i = 0; i < arguments.size(); i++)
            if (schema.arguments()[i].name() == name)
                return arguments[i];
        return none;
    }

    // Undefined for None.
    Tensor tensor(std::string_view name) const {
        Tensor found = (*this)[name].toOptional<Tensor>().value_or(Tensor());
        need(!found.defined() || (!found.is_cpu() && can_describe(found)));
        return found;
    }

    at::Scalar scalar(std::string_view name) const {
        return plain((*this)[name].toScalar());
    }

    static at::Scalar plain(const at::Scalar &value) {
        need(!value.isComplex() && value.type() != at::kUInt64);
        return value;
    }

    // The argument that the next result goes to: `out` or `self`. Undefined if there is none.
    Tensor destination() const {
        size_t n_seen = 0;
        for (size_t i = 0; i < arguments.size(); i++) {
            const c10::AliasInfo *alias = schema.arguments()[i].alias_info();
            if (alias && alias->isWrite() && n_seen++ == results.size())
                return arguments[i].toTensor();
        }
        return {};
    }

    Tensor result(at::IntArrayRef sizes, at::ScalarType type) {
        need(acl_type(type) >= 0 && sizes.size() <= EAGER_MAX_RANK);
        Tensor given = destination();
        if (!given.defined())
            return results.emplace_back(empty(sizes, type));
        need(given.scalar_type() == type && can_describe(given) &&
             at::has_internal_overlap(given) != at::MemOverlap::Yes);
        at::native::resize_output(given, sizes);
        return results.emplace_back(given);
    }

    void run(const Launch &launch) const {
        launch.run(device, native.name.c_str(), native.which);
    }
};

// pointwise.cpp
Form pointwise, clamp, where, fill, masked_fill;

// reductions.cpp
Form sum, extreme, truth, norm, arg_max, cumsum, topk, softmax, layer_norm;

// matrices.cpp
Form product, triangle, cat, arange;

// indexing.cpp
Form index_select, index_change, gather, scatter;

} // namespace npu
