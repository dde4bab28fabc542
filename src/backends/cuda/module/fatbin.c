/* Builds the kernels into the module. ccache knows to leave this file alone. */
__asm__(".section .rodata\n"
        ".balign 64\n"
        ".global cuda_fatbin\n"
        ".hidden cuda_fatbin\n"
        "cuda_fatbin:\n"
        ".incbin \"" FATBIN "\"\n"
        ".previous");
