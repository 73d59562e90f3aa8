// The derivatives are written once, in Python, for both backends. A detour through Python would
// triple the cost of a small call, so this kernel takes it only when there is a gradient to record.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/GradMode.h>
#include <torch/library.h>

namespace kitlib {

inline void route_autograd(
    const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  bool requires_grad = false;
  for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    if (!argument.isTensor()) continue;
    requires_grad |= argument.toTensor().requires_grad();
    TORCH_CHECK_NOT_IMPLEMENTED(
        !argument.toTensor()._fw_grad(/*level=*/0).defined(), op.schema().name(),
        ": forward-mode autograd is not supported");
  }
  keys = keys & c10::after_autograd_keyset;
  if (requires_grad && c10::GradMode::is_enabled()) {
    // Python registered for every autograd key, and this kernel replaces only AutogradCPU.
    op.redispatchBoxed(keys.add(c10::DispatchKey::AutogradOther), stack);
  } else {
    at::AutoDispatchBelowADInplaceOrView guard;
    op.redispatchBoxed(keys, stack);
  }
}

inline torch::CppFunction autograd_only_if_needed() {
  return torch::CppFunction::makeFromBoxedFunction<&route_autograd>();
}

} // namespace kitlib
