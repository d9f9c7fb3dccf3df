// What the attention kernels share: finding a head's tensors, and which keys a query sees.
#pragma once

#include "backends/cuda/device/access.cuh"
#include "backends/cuda/device/attention.h"

namespace kingpost::cuda {

class Head {
 public:
  /// `index` counts over the whole batch.
  __device__ __forceinline__ Head(const AttentionParams& p, int64_t index)
      : p_(p),
        sample_(index / p.heads),
        head_(index - sample_ * p.heads),
        offset_(p.causal_offset + (p.position != nullptr ? *p.position : 0)) {}

  // Each gives the head's first row.
  __device__ __forceinline__ Line queries() const { return start(p_.q, head_); }
  __device__ __forceinline__ Line keys() const {
    return start(p_.k, head_ / p_.heads_per_key_head);
  }
  __device__ __forceinline__ Line values() const {
    return start(p_.v, head_ / p_.heads_per_key_head);
  }

  /// The query sees no key from here on.
  __device__ __forceinline__ int64_t horizon(int64_t query) const {
    if (!p_.causal) return p_.keys;
    return query + offset_ < 0 ? 0 : smaller(query + offset_ + 1, p_.keys);
  }

  __device__ __forceinline__ bool is_masked() const { return p_.mask.data != nullptr; }

  __device__ __forceinline__ bool has_additive_mask() const {
    return is_masked() && p_.mask.dtype != DType::boolean;
  }

  /// Where the mask's element for a score is.
  __device__ __forceinline__ int64_t mask_offset(int64_t query, int64_t key) const {
    const int64_t* strides = p_.mask.strides;
    return sample_ * strides[0] + head_ * strides[1] + query * strides[2] + key * p_.mask.step;
  }

  /// What the mask adds to a score. Minus infinity hides the key.
  __device__ __forceinline__ float bias(int64_t query, int64_t key) const {
    if (!is_masked()) return 0;
    const int64_t offset = mask_offset(query, key);
    if (has_additive_mask()) return load_element({p_.mask.data, p_.mask.dtype}, offset);
    return static_cast<const std::uint8_t*>(p_.mask.data)[offset] != 0 ? 0 : -infinity;
  }

 private:
  __device__ __forceinline__ Line start(const Heads& tensor, int64_t head) const {
    return shifted(tensor, sample_ * tensor.strides[0] + head * tensor.strides[1]);
  }

  const AttentionParams& p_;
  int64_t sample_;
  int64_t head_;
  int64_t offset_;
};

__device__ __forceinline__ float weighted_mean(const AttentionParams& p, float sum, float weights) {
  return weights == 0 ? p.blind_result : sum / weights;
}

}  // namespace kingpost::cuda
