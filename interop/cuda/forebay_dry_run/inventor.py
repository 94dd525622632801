"""Sees each value that the program reads from the GPU, and invents it as the run's plan says.

The stand-in reports every copy to the host. One that none of the methods wrapped here accounts for was made
by an operator such as `nonzero`, for a size.
"""

from __future__ import annotations

import ctypes
import functools
import linecache
import operator
import sys
import threading
from collections.abc import Callable
from types import CodeType
from typing import Any

from . import sites, thresholds
from .records import Plan, Read

# These only format or store what they read, or skip a step, which takes less memory than to make it.
_HARMLESS = ("_tensor_str.py", "serialization.py", "amp/grad_scaler.py")
_COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_LARGEST_INTEGER = 1_000_003
_TESTS = ("POP_JUMP", "JUMP_IF", "TO_BOOL", "UNARY_NOT")


class _Reading(threading.local):
    is_wrapped = False
    has_copied = False


class Inventor:
    def __init__(self, torch: Any, plan: Plan, after_read: Callable[[str, Read], None]) -> None:
        self.reads: dict[str, Read] = {}
        self.last_tester: CodeType | None = None
        """The function that made the latest read, if that was of a truth value."""
        self._torch, self._plan, self._after_read = torch, plan, after_read
        self._reading = _Reading()
        self._traced_types = {base: self._traced_type(base) for base in (int, float)}
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(self._after_copy)
        ctypes.CDLL("libcuda.so.1").cuda_stand_in_after_dry_read(self._callback)
        self._wrap_methods()

    def stop(self) -> None:
        """The callback must not outlive the interpreter."""
        ctypes.CDLL("libcuda.so.1").cuda_stand_in_after_dry_read(None)

    def before_grouped_product(self, first: Any, *_arguments: Any, **_keywords: Any) -> None:
        """The experts of a mixture. Whether it reads the groups' sizes back depends on the card."""
        if first.is_cuda:
            self._note("size")

    def _wrap_methods(self) -> None:
        tensor = self._torch.Tensor
        inventors: dict[str, Callable[[Any, Any], Any]] = {
            "item": lambda source, value: self._traced(self._scalar(source, value)),
            **dict.fromkeys(("__int__", "__index__", "__float__", "__complex__"), self._scalar),
            **dict.fromkeys(("__bool__", "is_nonzero"), lambda _source, _value: self._answer(True)),
            **dict.fromkeys(
                ("cpu", "to", "type", "type_as", "copy_"), lambda _source, copy: self._fill(copy)
            ),
            "tolist": lambda source, _values: self._trace_all(self._host_copy(source).tolist()),
            "numpy": lambda source, _array: self._host_copy(source).numpy(),
        }
        for name, invent in inventors.items():
            setattr(tensor, name, self._wrapped(getattr(tensor, name), invent))

    def _wrapped(self, method: Any, invent: Callable[[Any, Any], Any]) -> Any:
        reading = self._reading

        @functools.wraps(method)
        def wrapper(source: Any, /, *arguments: Any, **keywords: Any) -> Any:
            # A subclass or a mode calls it again from within, and that call does the inventing.
            outer = reading.is_wrapped, reading.has_copied
            reading.is_wrapped, reading.has_copied = True, False
            try:
                result, has_copied = method(source, *arguments, **keywords), reading.has_copied
            finally:
                reading.is_wrapped, reading.has_copied = outer
            if not has_copied or sites.is_within(sites.stack(), _HARMLESS):
                return result
            return invent(source, result)

        return wrapper

    def _after_copy(self, address: int, size: int) -> None:
        # A graph would read again at each replay, unseen.
        is_captured = self._torch.cuda.is_current_stream_capturing()
        if self._reading.is_wrapped and not is_captured:
            self._reading.has_copied = True
        elif sites.is_within(sites.stack(), _HARMLESS):
            pass
        elif size == 1 and not is_captured:
            ctypes.memset(address, self._answer(True), 1)
        else:
            self._note("size")

    def _note(self, kind: Any, answer: bool = True) -> tuple[str, Read]:
        frames = sites.stack()
        site = f"{kind} {sites.site_of(frames)}"
        if site not in self.reads:
            line = sites.line_of((frame, frame.f_lineno) for frame in frames)
            # This only decides which answer is tried first.
            source = linecache.getline(frames[0].f_code.co_filename, frames[0].f_lineno) if frames else ""
            answer &= "isnan" not in source and "isinf" not in source
            self.reads[site] = Read(kind, line, self._plan.answers.get(site, answer))
            if kind == "number":
                self.reads[site].trials = thresholds.trial_values(frames)
        caller = sites.caller_of_torch(frames)
        self.last_tester = caller.f_code if caller and kind == "truth" else None
        self.reads[site].count += 1
        self._after_read(site, self.reads[site])
        return site, self.reads[site]

    def _answer(self, unless_planned: bool) -> bool:
        return self._note("truth", unless_planned)[1].answer

    def _number(self, dtype: Any) -> tuple[float, bool]:
        """And whether it is the usual one. Others drift, as a loss does that keeps beating its record."""
        site, read = self._note("number")
        real, is_usual = self._plan.inventions.get(site, 1.0), site not in self._plan.inventions
        whole = int(real) if self._plan.exact else max(0, min(int(real), _LARGEST_INTEGER))
        if dtype == self._torch.bool:
            return bool(whole), is_usual
        if not (dtype.is_floating_point or dtype.is_complex):
            limits = self._torch.iinfo(dtype)
            return max(limits.min, min(whole, limits.max // (1 if self._plan.exact else 2))), is_usual
        read.is_real = True
        most = self._torch.finfo(dtype).max / 2
        drift = 1 if is_usual or self._plan.exact else 2 - 100 / (100 + read.count)
        return max(-most, min(real, most)) * drift, is_usual

    def _scalar(self, source: Any, value: Any) -> Any:
        return type(value)(
            self._answer(True) if source.dtype == self._torch.bool else self._number(source.dtype)[0]
        )

    def _host_copy(self, source: Any) -> Any:
        return self._fill(self._torch.empty(source.shape, dtype=source.dtype, device="cpu"))

    def _fill(self, copy: Any) -> Any:
        torch = self._torch
        if copy.is_cuda or copy.is_quantized or copy.layout != torch.strided:
            self._note("size")
            return copy
        # Through .data, so that autograd sees no change of the tensor.
        with torch.inference_mode(copy.is_inference()), torch.no_grad():
            if copy.dtype == torch.bool and copy.numel() == 1:
                copy.data.fill_(self._answer(True))
                return copy
            value, is_usual = self._number(copy.dtype)
            copy.data.fill_(value)
            if value and not is_usual and copy.numel() > 1:
                # Unequal, for a program that counts the distinct ones.
                for row in range(1, min(len(copy), 8)):
                    copy.data[row] = value * (8 - row) // 8
                copy.data[(0,) * (copy.dim() - 1) + (-1,)] = value // 2
        return copy

    def _trace_all(self, values: Any) -> Any:
        return (
            [self._trace_all(each) for each in values] if isinstance(values, list) else self._traced(values)
        )

    def _traced(self, value: Any) -> Any:
        traced_type = self._traced_types.get(type(value))
        return traced_type(value) if traced_type else value

    def _traced_type(self, base: type) -> type:
        """A number whose comparisons are truth values too, since no few numbers meet every threshold."""

        def decide(natural: bool, instructions: tuple[str, ...]) -> bool:
            # Not those that a dictionary, a sort or an encoder makes.
            frame = sys._getframe(2)
            is_a_test = sites.instruction(frame).startswith(instructions)
            return (
                self._answer(natural)
                if is_a_test and not sites.is_standard(frame.f_code.co_filename)
                else natural
            )

        def plain(value: Any) -> Any:
            if isinstance(value, int):
                return int.__pos__(value)
            return float.__pos__(value) if isinstance(value, float) else None

        def comparison(compare: Callable[[Any, Any], bool]) -> Any:
            def method(number: Any, other: Any) -> Any:
                if plain(other) is None:
                    return NotImplemented
                return decide(compare(plain(number), plain(other)), ("COMPARE_OP",))

            return method

        def arithmetic(compute: Callable[[Any, Any], Any], order: int) -> Any:
            def method(number: Any, other: Any) -> Any:
                if plain(other) is None:
                    return NotImplemented
                return self._traced(compute(*(plain(number), plain(other))[::order]))

            return method

        members = {
            **{f"__{name}__": comparison(getattr(operator, name)) for name in _COMPARISONS},
            **{f"__{name}__": arithmetic(getattr(operator, name), 1) for name in _ARITHMETIC},
            **{f"__r{name}__": arithmetic(getattr(operator, name), -1) for name in _ARITHMETIC},
            "__neg__": lambda number: self._traced(-plain(number)),
            "__abs__": lambda number: self._traced(abs(plain(number))),
            "__bool__": lambda number: decide(bool(plain(number)), _TESTS),
            "__hash__": base.__hash__,
            "__reduce_ex__": lambda number, _protocol: (base, (plain(number),)),
            "__slots__": (),
        }
        return type(base.__name__, (base,), members)
