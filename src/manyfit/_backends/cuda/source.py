"""Kernels as CUDA C, with no header: including one would cost seconds a compile."""

from collections.abc import Sequence

from ..._lang.ir import Kernel, Node
from ..c_printer import Dialect, body_text, name_of

ENTRY = "manyfit_kernel"

_DIALECT = Dialect(
    types={
        "b1": "bool", "f4": "float", "f8": "double", "i1": "signed char", "i2": "short", "i4": "int",
        "i8": "long long", "u1": "unsigned char", "u2": "unsigned short", "u4": "unsigned", "u8": "unsigned long long",
    },
    spellings={
        "any": "any_lane({0})",
        "atomic_add": "atomicAdd({0} + {1}, {2})",
        "barrier": "__syncthreads()",
        "bitcast": "bits_as<{type}>({0})",
        "exp.f4": "fast_exp2({0} * 0x1.715476p+0f)",
        "here": "bits_as<{type}>(here(bits_as<int>({0})))",
        "infinity": "__int_as_float(0x7f800000)",
        "launch_barrier": "grid_barrier({0})",
        "long": "{0}ULL",
        "mma": "const Wide<float, 4> {name} = mma_tf32({0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}, {9})",
        "mma.bf16": "const Wide<float, 4> {name} = mma_bf16({0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}, {9})",
        "mulhi.u4": "__umulhi({0}, {1})",
        "mulhi.u8": "__umul64hi({0}, {1})",
        "nan": "__int_as_float(0x7fc00000)",
        "part": "{0}.part[{attr}]",
        "popcount.u4": "__popc({0})",
        "popcount.u8": "__popcll({0})",
        "reciprocal.f4": "fast_reciprocal({0})",
        "rsqrt.f4": "fast_rsqrt({0})",
        "shuffle": "__shfl_xor_sync(ALL_LANES, {0}, {attr})",
        "upper_halves": "__byte_perm({0}, {1}, 0x7632)",
        "volatile": "((volatile {type} *){0})[{1}]",
        "wide.buffer": "const Wide<{type}, {attr}> {name} = *(const Wide<{type}, {attr}> *)({0} + {1})",
        "wide.on_chip": "const Wide<{type}, {attr}> {name} = *(const Wide<{type}, {attr}> *)({0} + {1})",
    },
    float32_suffix="f",
)  # fmt: skip

_PRELUDE = """
#define INLINE __device__ __forceinline__
#define ALL_LANES (LANES < 32 ? (1u << LANES % 32) - 1 : ~0u)
extern __shared__ __align__(16) unsigned char on_chip[];
template <class T, int N> struct alignas(sizeof(T) * N) Wide { T part[N]; };
template <class To, class From> INLINE To bits_as(From x) { union { From f; To t; } u; u.f = x; return u.t; }
INLINE bool any_lane(bool c) { return LANES <= 32 ? __any_sync(ALL_LANES, c) : __syncthreads_or(c); }
INLINE int here(int x) { asm volatile("" : "+r"(x)); return x; }
INLINE float fast_exp2(float x) { float y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
INLINE float fast_reciprocal(float x) { float y; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
INLINE float fast_rsqrt(float x) { float y; asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
"""

# The counter only grows; block 0 adds what makes each barrier's arrivals sum to 2³¹, so its top bit flips when all
# have arrived. Release and acquire order each block's stores before, and its loads after, those of all others.
_GRID_BARRIER = """
INLINE void grid_barrier(unsigned *arrived) {
  __syncthreads();
  if (threadIdx.x == 0) {
    const unsigned share = blockIdx.x ? 1u : 0x80000000u - (gridDim.x - 1);
    unsigned before, now;
    asm volatile("atom.add.release.gpu.u32 %0, [%1], %2;" : "=r"(before) : "l"(arrived), "r"(share) : "memory");
    do {
      asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(now) : "l"(arrived) : "memory");
    } while (!((before ^ now) & 0x80000000u));
  }
  __syncthreads();
}
"""

_MMA = """
INLINE Wide<float, 4> mma_tf32(float a0, float a1, float a2, float a3, float b0, float b1,
                               float c0, float c1, float c2, float c3) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
      : "r"(__float_as_uint(a0)), "r"(__float_as_uint(a1)), "r"(__float_as_uint(a2)), "r"(__float_as_uint(a3)),
        "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
  return {{c0, c1, c2, c3}};
}
INLINE Wide<float, 4> mma_bf16(unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1,
                               float c0, float c1, float c2, float c3) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
  return {{c0, c1, c2, c3}};
}
"""


def header_slots(kernels: Sequence[Kernel]) -> int:
    """A loop of phases takes its barrier, its counter, its number of rounds and each phase's groups first."""
    return 3 + len(kernels) if len(kernels) > 1 else 0


def arguments(kernels: Sequence[Kernel]) -> list[Node]:
    """The arguments of all phases, each name once."""
    return list({node.attr: node for kernel in kernels for node in kernel.arguments}.values())


def source_text(kernels: Sequence[Kernel]) -> str:
    """One kernel, or several as the phases of a loop in a cooperative launch."""
    written = {node.attr for kernel in kernels for node in kernel.written if node.op == "buffer"}
    slot = {node.attr: f"a{k}" for k, node in enumerate(arguments(kernels))}

    def declare(node: Node, name: str) -> str:
        type = _DIALECT.type_name(node.type)
        if node.op == "scalar":
            return f"const {type} {name}"
        return f"{type} *{name}" if node.attr in written else f"const {type} *__restrict__ {name}"

    lines = [f"#define LANES {kernels[0].lanes}", _PRELUDE]
    if len(kernels) > 1 or kernels[0].has_launch_barrier:
        lines.append(_GRID_BARRIER)
    if any(node.op == "mma" for kernel in kernels for node in kernel.body.walk()):
        lines.append(_MMA)
    calls = []
    for number, kernel in enumerate(kernels):
        parameters = "".join(f", {declare(node, name_of(node))}" for node in kernel.arguments)
        lines.append(f"INLINE void phase{number}(const int group, const int groups{parameters}) {{")
        lines.append("  const int lane = threadIdx.x;")
        for array, offset in kernel.on_chip_offsets()[0].items():
            type = _DIALECT.type_name(array.type)
            lines.append(f"  {type} *const {name_of(array)} = ({type} *)(on_chip + {offset});")
        lines += [*body_text(kernel, _DIALECT), "}"]
        calls.append("".join(f", {slot[node.attr]}" for node in kernel.arguments))

    parameters_of_all = [declare(node, slot[node.attr]) for node in arguments(kernels)]
    if len(kernels) == 1:
        body = f"  phase0(blockIdx.x, gridDim.x{calls[0]});"
    else:
        counts = [f"const int groups{number}" for number in range(len(kernels))]
        parameters_of_all[:0] = ["unsigned *arrived", "volatile int *pending", "const int rounds", *counts]
        body = "  for (int round = 0; round < rounds && *pending; ++round) {\n"
        for number, call in enumerate(calls):
            body += (
                f"    for (int group = blockIdx.x; group < groups{number}; group += gridDim.x) {{\n"
                f"      phase{number}(group, groups{number}{call});\n"
                "      __syncthreads();\n    }\n    grid_barrier(arrived);\n"
            )
        body += "  }"
    registers = kernels[0].registers * max(kernels[0].lanes, 32)  # of a multiprocessor's 2¹⁶
    bounds = f"LANES, {min(max(2**16 // registers, 1), 16)}" if registers else "LANES"
    signature = f'extern "C" __global__ void __launch_bounds__({bounds}) {ENTRY}({", ".join(parameters_of_all)})'
    return "\n".join([*lines, f"{signature} {{", body, "}", ""])
