"""What the processor can do."""

cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__)
    #define HAS_AVX2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #elif defined(_M_X64)
    #include <windows.h>
    #define HAS_AVX2() IsProcessorFeaturePresent(40)
    #else
    #define HAS_AVX2() 0
    #endif
    """
    bint HAS_AVX2()


def has_avx2():
    return HAS_AVX2()
