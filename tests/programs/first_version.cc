/*
 * What programs that were built against the first version of the public API rely on, on a 64-bit
 * host. Lines may be added here, but never changed. It is both C and C++.
 */
#include <assert.h>
#include <string.h>
#include <unspool/unspool.h>

#define IS(name, value) static_assert((name) == (value), #name)
#define AT(type, field, offset, size)                                                              \
    static_assert(offsetof(struct type, field) == (offset) &&                                      \
                      sizeof(((struct type *)0)->field) == (size),                                 \
                  #type "." #field)

IS(USP_OK, 0);
IS(USP_ERROR_ARGUMENT, -1);
IS(USP_ERROR_TOO_NEW, -2);
IS(USP_ERROR_UNSUPPORTED, -3);
IS(USP_ERROR_NOT_IN_MASK, -4);
IS(USP_ERROR_UNUSABLE, -5);
IS(USP_ERROR_BUILD_ID, -6);
IS(USP_ERROR_NOT_FOUND, -7);
IS(USP_ERROR_DAMAGED, -8);
IS(USP_METHOD_REGISTERS, 1);
IS(USP_METHOD_CFI, 2);
IS(USP_METHOD_SFRAME, 3);
IS(USP_METHOD_EXIDX, 4);
IS(USP_METHOD_PCLNTAB, 5);
IS(USP_METHOD_SIGNAL_FRAME, 6);
IS(USP_METHOD_STACK_SWITCH, 7);
IS(USP_METHOD_CODE_ANALYSIS, 8);
IS(USP_METHOD_FRAME_POINTER, 9);
IS(USP_METHOD_STACK_SEARCH, 10);
IS(USP_MACHINE_I386, 3);
IS(USP_MACHINE_ARM, 40);
IS(USP_MACHINE_X86_64, 62);
IS(USP_MACHINE_AARCH64, 183);
IS(USP_ABI_NONE, 0);
IS(USP_ABI_32, 1);
IS(USP_ABI_64, 2);
IS(USP_RECOVER_UNDEFINED, 1);
IS(USP_RECOVER_SAME, 2);
IS(USP_RECOVER_REGISTER, 3);
IS(USP_RECOVER_CFA, 4);
IS(USP_RECOVER_AT_CFA, 5);
IS(USP_RECOVER_EXPRESSION, 6);
IS(USP_RECOVER_AT_EXPRESSION, 7);
IS(USP_ROW_SIGNAL_FRAME, 1);
IS(USP_ROW_CALLER_INTERRUPTED, 2);
IS(USP_ROW_SIGNED_RETURN, 4);
IS(USP_EACH_ROW_DERIVED, 1);
IS(USP_STOP_ROOT, 1);
IS(USP_STOP_STACK_COPY_SHORT, 2);
IS(USP_STOP_NO_UNWIND_INFO, 3);
IS(USP_STOP_BAD_RULE, 4);
IS(USP_STOP_BAD_RETURN_ADDRESS, 5);
IS(USP_STOP_UNREADABLE_MEMORY, 6);
IS(USP_STOP_REGISTER_MISSING, 7);
IS(USP_STOP_MODULE_MISSING, 8);
IS(USP_STOP_UNMAPPED_ADDRESS, 9);
IS(USP_STOP_DEPTH_LIMIT, 10);
IS(USP_STOP_MID_SWITCH, 11);
IS(USP_STOP_NO_USER_STACK, 12);
IS(USP_STOP_WRONG_MACHINE, 13);
IS(USP_UNWIND_IN_KERNEL, 1);

AT(usp_cache_options, struct_size, 0, 8);
AT(usp_cache_options, largest_copy, 8, 8);
AT(usp_load_options, struct_size, 0, 8);
AT(usp_load_options, sysroot, 8, 8);
AT(usp_load_options, build_id, 16, 8);
AT(usp_load_options, build_id_size, 24, 8);
AT(usp_module_info, struct_size, 0, 8);
AT(usp_module_info, path, 8, 8);
AT(usp_module_info, problem, 16, 8);
AT(usp_module_info, build_id, 24, 8);
AT(usp_module_info, build_id_size, 32, 8);
AT(usp_module_info, machine, 40, 4);
AT(usp_module_info, is_generated, 44, 4);
AT(usp_address_info, struct_size, 0, 8);
AT(usp_address_info, module, 8, 8);
AT(usp_address_info, file_offset, 16, 8);
AT(usp_address_info, file_address, 24, 8);
AT(usp_recovery, kind, 0, 4);
AT(usp_recovery, number, 4, 4);
AT(usp_recovery, offset, 8, 8);
AT(usp_recovery, expression, 16, 8);
AT(usp_recovery, expression_size, 24, 8);
AT(usp_unwind_row, struct_size, 0, 8);
AT(usp_unwind_row, start, 8, 8);
AT(usp_unwind_row, end, 16, 8);
AT(usp_unwind_row, cfa, 24, 32);
AT(usp_unwind_row, stack_pointer, 56, 32);
AT(usp_unwind_row, frame_pointer, 88, 32);
AT(usp_unwind_row, return_address, 120, 32);
AT(usp_unwind_row, method, 152, 4);
AT(usp_unwind_row, flags, 156, 4);
AT(usp_unwind_result, struct_size, 0, 8);
AT(usp_unwind_result, frame_count, 8, 8);
AT(usp_unwind_result, addresses, 16, 8);
AT(usp_unwind_result, is_return_address, 24, 8);
AT(usp_unwind_result, methods, 32, 8);
AT(usp_unwind_result, stopped_in, 40, 8);
AT(usp_unwind_result, stop, 48, 4);
AT(usp_unwind_result, machine, 52, 4);
AT(usp_perf_state, struct_size, 0, 8);
AT(usp_perf_state, machine, 8, 4);
AT(usp_perf_state, abi, 12, 4);
AT(usp_perf_state, register_mask, 16, 8);
AT(usp_perf_state, registers, 24, 8);
AT(usp_perf_state, register_count, 32, 8);
AT(usp_perf_state, stack, 40, 8);
AT(usp_perf_state, stack_size, 48, 8);
AT(usp_perf_state, flags, 56, 8);
AT(usp_perf_state, signature_mask, 64, 8);
AT(usp_perf_state, read_code, 72, 8);
AT(usp_perf_state, context, 80, 8);
AT(usp_dwarf_state, struct_size, 0, 8);
AT(usp_dwarf_state, machine, 8, 4);
AT(usp_dwarf_state, abi, 12, 4);
AT(usp_dwarf_state, pc, 16, 8);
AT(usp_dwarf_state, registers, 24, 8);
AT(usp_dwarf_state, register_count, 32, 8);
AT(usp_dwarf_state, known_registers, 40, 8);
AT(usp_dwarf_state, read_memory, 48, 8);
AT(usp_dwarf_state, context, 56, 8);
AT(usp_dwarf_state, stack_address, 64, 8);
AT(usp_dwarf_state, stack, 72, 8);
AT(usp_dwarf_state, stack_size, 80, 8);
AT(usp_dwarf_state, flags, 88, 8);
AT(usp_dwarf_state, signature_mask, 96, 8);
AT(usp_dwarf_state, cpsr, 104, 8);

int main(void)
{
    return strcmp(usp_stop_name(USP_STOP_ROOT), "root");
}
