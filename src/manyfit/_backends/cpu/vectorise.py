"""A kernel as an LLVM module, which unpacks the arguments and shares out the groups among the threads."""

from ..._lang.ir import Kernel
from ..memory import SLOT
from .lanes import function_of
from .llvm_text import Function, type_name

ENTRY = "manyfit_kernel"
HEADER = 5  # groups, groups in a take, regions, takes in a region, bytes of the on-chip array that the launch sizes
_FLUSH_TO_ZERO = 0x8000  # in x86's MXCSR


def module_text(kernel: Kernel, is_x86: bool) -> str:
    """Defines `void manyfit_kernel(slots, int64 *next_take)`, which runs groups, a take at a time, until none is left.

    Consecutive takes lie in different regions of the launch. Threads that filled the same stretch of a fresh result
    would all wait for the same page to be cleared.
    """
    code = function_of(kernel)
    typed = [
        ("ptr" if node.op == "buffer" else type_name(node.type), f"%a{k}") for k, node in enumerate(kernel.arguments)
    ]
    parameters = "".join(f", {type}{' noalias' * (type == 'ptr')} {name}" for type, name in typed)
    slots = [*(("i64", f"%{name}") for name in ("groups", "grain", "regions", "takes", "bytes")), *typed]
    loads = "\n".join(
        f"  %slot{k} = getelementptr i8, ptr %slots, i64 {k * SLOT}\n  {name} = load {type}, ptr %slot{k}, align 1"
        for k, (type, name) in enumerate(slots)
    )
    enter, leave = _denormal_switch(code) if kernel.flush_denormals and is_x86 else ("", "")
    definitions = "\n".join(code.definitions.values())
    return f"""
; Without a frame pointer LLVM cannot align its spills, and half of them straddle cache lines.
define internal void @one_group(i32 %group, i32 %groups, ptr noalias align 64 %sized{parameters})
    noinline #0 "frame-pointer"="all" {{
{code.body}
}}

define void @{ENTRY}(ptr %slots, ptr %next) #0 {{
entry:
{enter}
{loads}
  %sized = alloca i8, i64 %bytes, align 64
  %count = trunc i64 %groups to i32
  %all = mul i64 %regions, %takes
  br label %ask
ask:
  %turn = atomicrmw add ptr %next, i64 1 monotonic
  %more = icmp slt i64 %turn, %all
  br i1 %more, label %take, label %end
take:
  %region = urem i64 %turn, %regions
  %within = udiv i64 %turn, %regions
  %ahead = mul i64 %region, %takes
  %place = add i64 %ahead, %within
  %first = mul i64 %place, %grain
  %last = add i64 %first, %grain
  %stop = call i64 @llvm.smin.i64(i64 %last, i64 %groups)
  br label %test
test:
  %group = phi i64 [%first, %take], [%following, %run]
  %inside = icmp slt i64 %group, %stop
  br i1 %inside, label %run, label %ask
run:
  %index = trunc i64 %group to i32
  call void @one_group(i32 %index, i32 %count, ptr %sized{"".join(f", {type} {name}" for type, name in typed)})
  %following = add i64 %group, 1
  br label %test
end:
{leave}
  ret void
}}

declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.cttz.i64(i64, i1)
{definitions}
!0 = !{{!"branch_weights", i32 1, i32 2000}}
"""


def _denormal_switch(code: Function) -> tuple[str, str]:
    code.definitions["mxcsr"] = "declare void @llvm.x86.sse.stmxcsr(ptr)\ndeclare void @llvm.x86.sse.ldmxcsr(ptr)"
    enter = f"""  %control = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %control)
  %before = load i32, ptr %control
  %flushing = or i32 %before, {_FLUSH_TO_ZERO}
  store i32 %flushing, ptr %control
  call void @llvm.x86.sse.ldmxcsr(ptr %control)"""
    return enter, "  store i32 %before, ptr %control\n  call void @llvm.x86.sse.ldmxcsr(ptr %control)"
