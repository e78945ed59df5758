"""Compute shaders in GLSL, each for something that a binary can hold."""

HEADER = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : enable
#extension GL_KHR_shader_subgroup_ballot : enable
#extension GL_KHR_shader_subgroup_vote : enable
#extension GL_KHR_shader_subgroup_shuffle : enable
#extension GL_KHR_shader_subgroup_shuffle_relative : enable
#extension GL_KHR_shader_subgroup_clustered : enable
#extension GL_KHR_shader_subgroup_quad : enable
#extension GL_KHR_memory_scope_semantics : enable
#extension GL_EXT_shader_explicit_arithmetic_types : enable
#extension GL_EXT_control_flow_attributes : enable
layout(local_size_x = 8) in;
layout(binding = 0) buffer Data { uint v[]; };
"""

# Each is what comes before `main`, and its body. It changes `x`, which is loaded before and stored after.
SHADERS = {
    "break_and_continue": (
        "",
        """[[unroll]] for (uint k = 0; k < 20; k++) {
             if (k == i) { x += 3; continue; }
             if (x > 900) { if (k > 3) { x ^= k; break; } x -= 7; }
             x = x * 3 + k;
           }""",
    ),
    "value_from_the_only_exit": ("", "uint y; while (true) { x += 5; if (x % 7 == 0) { y = x * i; break; } } x = y;"),
    "do_while_with_a_long_condition": ("", "do { x += 2; } while (x < 50 && v[8 + x % 4] > 0);"),
    "loops_in_a_row": ("", "if (i > 2) x++; while (x < 40) x *= 2; while (x > 9) x -= 4; do x++; while (false);"),
    "switch_in_a_loop": (
        "",
        """for (int k = -2; k < 6; k++) {
             switch (k + int(i)) {
               case -1: x += 1; case 0: x *= 2; break;
               case 2: case 3: continue;
               case 4: if (x > 9) break; x += 100; break;
               default: for (uint j = 0; j < i; j++) x += j;
             }
             x ^= 5;
           }""",
    ),
    "early_returns": (
        "uint f(uint a, inout uint b) { for (uint k = 0; k < 9; k++) { if (a < k) return k; b++; }"
        " if (a > 20) return 1; else return 2; }",
        "uint b = i; x = f(x, b) + b; if (x == 5) return;",
    ),
    "swapping_phis": (
        "",
        "uint a = x, b = i; for (uint k = 0; k < i; k++) { uint t = a; a = b; b = t; } x = a * 9 + b;",
    ),
    "long_else_if": ("", " else ".join(f"if (x == {n}) x += {n * n}u;" for n in range(70))),
    "specialization": (
        """layout(constant_id = 0) const int N = 3; layout(constant_id = 1) const bool B = true;
           const uint M = N * 2 + 1; const uvec2 P = uvec2(M, 4); shared uint table[M * 2];""",
        "table[i] = x; barrier(); x = table[7 - i] + (B ? P.x : P.y) + (M << 1);",
    ),
    "structs_and_matrices": (
        "struct S { mat2 m; uint a[2]; }; const S c = S(mat2(1, 2, 3, 4), uint[](5, 6)); uint count = 7;",
        """S s = c; s.a[i & 1] += x + count; mat2 m = transpose(s.m) * s.m * 2.0 + outerProduct(vec2(x), vec2(1));
           x = s.a[0] + uint(dot(vec2(i, 1) * m, m * vec2(1, 2)) + determinant(m) + inverse(s.m)[0].x) + v.length();""",
    ),
    "glsl_functions": (
        "",
        """float f = float(x), whole; int e; uint carry, high, low; vec3 p = vec3(f, 1, 2);
           f = modf(f / 3, whole) + frexp(f, e) + ldexp(f, 2) + smoothstep(0, 9, f) + mod(f, 3) + atan(f, 2)
             + distance(p, cross(p, p.zxy)) + refract(normalize(p), vec3(0, 1, 0), 0.5).x + step(3, f);
           umulExtended(x, 0xF0000000u, high, low);
           x = uint(f + whole) + e + uaddCarry(x, low, carry) + carry + high + findMSB(x) + bitCount(x)
             + bitfieldExtract(x, 1, 3) + packUnorm2x16(unpackHalf2x16(x)) + uint(any(lessThan(p, p.yyy)));""",
    ),
    "narrow_and_wide_numbers": (
        "",
        """x = uint(int8_t(x) * int8_t(-3)) + uint(float16_t(x) * 0.5hf)
             + uint((x * 0x100000001ul) >> 30) + uint(x * 0.1lf);""",
    ),
    "atomics": (
        "shared int total;",
        """if (i == 0) atomicStore(total, 0, gl_ScopeWorkgroup, 0, 0);
           barrier(); atomicAdd(total, int(x)); atomicMax(v[9], x); atomicCompSwap(v[10], 11, 4);
           memoryBarrierShared(); barrier(); x += atomicLoad(total, gl_ScopeWorkgroup, 0, 0);""",
    ),
    "subgroups": (
        "",
        """uvec4 b = subgroupBallot(x > 3);
           x = subgroupInclusiveAdd(x) + subgroupBroadcast(x, 1) + subgroupBroadcastFirst(x) + subgroupShuffleXor(x, 1)
             + subgroupBallotBitCount(b) + subgroupBallotFindLSB(b) + uint(subgroupBallotBitExtract(b, 2))
             + uint(subgroupAllEqual(x)) + uint(subgroupElect()) + subgroupQuadSwapDiagonal(x) + gl_SubgroupSize;""",
    ),
}


def source(name):
    declarations, body = SHADERS[name]
    return f"{HEADER}{declarations}\nvoid main() {{ uint i = gl_GlobalInvocationID.x, x = v[i];\n{body}\nv[i] = x; }}\n"
