"""Kernels as OpenCL C."""

from dataclasses import replace

from ..._lang.ir import Kernel
from ..c_printer import Dialect, body_text, name_of

ENTRY = "manyfit_kernel"

_PORTABLE = Dialect(
    types={
        "b1": "bool", "f4": "float", "f8": "double", "i1": "char", "i2": "short", "i4": "int", "i8": "long",
        "u1": "uchar", "u2": "ushort", "u4": "uint", "u8": "ulong",
    },
    spellings={
        "any": "any_lane({0}, &vote, lane)",
        "atomic_add": "atomic_add({0} + {1}, {2})",
        "barrier": "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
        "bitcast": "as_{type}({0})",
        "infinity": "INFINITY",
        "long": "{0}UL",
        "mulhi": "mul_hi({0}, {1})",
        "nan": "NAN",
        "part": "{0}.s{attr:x}",
        "wide.buffer": "const {type}{attr} {name} = *(__global const {type}{attr} *)({0} + {1})",
        "wide.on_chip": "const {type}{attr} {name} = *(__local const {type}{attr} *)({0} + {1})",
    },
    float32_suffix="",
)  # fmt: skip

# OpenCL leaves the accuracy of the native functions open. NVIDIA's are the instructions that our CUDA code uses.
_NATIVE = {
    "exp.f4": "native_exp2({0} * 0x1.715476p+0f)",
    "reciprocal.f4": "native_recip({0})",
    "rsqrt.f4": "native_rsqrt({0})",
}
_NVIDIA = replace(_PORTABLE, spellings={**_PORTABLE.spellings, **_NATIVE})
_UNFUSED = replace(_PORTABLE, spellings={**_PORTABLE.spellings, "mad.f4": "{0} * {1} + {2}"})  # `fma` is emulated there

_PRELUDE = """
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
bool any_lane(const bool condition, volatile __local int *vote, const int lane) {
  if (lane == 0) *vote = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (condition) atomic_or(vote, 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  const int result = *vote;
  barrier(CLK_LOCAL_MEM_FENCE);
  return result;
}
"""


def source_text(kernel: Kernel, *, is_nvidia: bool, has_fma: bool = True) -> str:
    """Each buffer comes with an offset in bytes, and the on-chip array that the launch sizes comes last."""
    dialect = _NVIDIA if is_nvidia else _PORTABLE if has_fma else _UNFUSED
    parameters, declarations = [], []
    for node in kernel.arguments:
        type, name = dialect.type_name(node.type), name_of(node)
        if node.op == "scalar":
            parameters.append(f"const {type} {name}")
            continue
        space, restrict = ("__global", "") if node in kernel.written else ("__global const", "restrict ")
        parameters += [f"{space} uchar *{restrict}{name}_base", f"const long {name}_at"]
        declarations.append(f"  {space} {type} *const {name} = ({space} {type} *)({name}_base + {name}_at);")
    for array in kernel.on_chip_offsets()[0]:
        type, name = dialect.type_name(array.type), name_of(array)
        if array.attr is None:
            parameters.append(f"__local uint4 *{name}_base")
            declarations.append(f"  __local {type} *const {name} = (__local {type} *){name}_base;")
        else:
            declarations.append(f"  __local {type} {name}[{array.attr}] __attribute__((aligned(16)));")
    body = "\n".join([*declarations, *body_text(kernel, dialect)])
    return f"""{_PRELUDE}
__kernel __attribute__((reqd_work_group_size({kernel.lanes}, 1, 1)))
void {ENTRY}({", ".join(parameters)}) {{
  __local int vote;
  const int lane = get_local_id(0), group = get_group_id(0), groups = get_num_groups(0);
{body}
}}
"""
