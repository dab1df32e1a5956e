/*
 * The offsets, addresses and constants that are needed to read one JVM. Each item lists the names
 * that it has had since JDK 8, and the first name that the JVM knows is used.
 */
#pragma once

#include "runtime/hotspot/vm_structs.h"

/* clang-format off */
#define USP_JVM_NEEDED(X)                                                                          \
    X(version, "Abstract_VM_Version::_vm_major_version")                                           \
    X(call_stub_return, "StubRoutines::_call_stub_return_address")                                 \
    X(code_heaps, "CodeCache::_heaps", "CodeCache::_heap")                                         \
    X(list_length, "GrowableArrayBase::_len", "GenericGrowableArray::_len")                        \
    X(list_items, "GrowableArray<int>::_data")                                                     \
    X(heap_memory, "CodeHeap::_memory")                                                            \
    X(heap_map, "CodeHeap::_segmap")                                                               \
    X(heap_segment_bits, "CodeHeap::_log2_segment_size")                                           \
    X(space_start, "VirtualSpace::_low_boundary")                                                  \
    X(space_end, "VirtualSpace::_high_boundary")                                                   \
    X(sizeof_block, "HeapBlock")                                                                   \
    X(block_is_used, "HeapBlock::Header::_used")                                                   \
    X(blob_name, "CodeBlob::_name")                                                                \
    X(blob_size, "CodeBlob::_size")                                                                \
    X(blob_code, "CodeBlob::_code_begin", "CodeBlob::_code_offset")                                \
    X(blob_code_end, "CodeBlob::_data_offset")                                                     \
    X(blob_frame_words, "CodeBlob::_frame_size")                                                   \
    X(blob_frame_complete, "CodeBlob::_frame_complete_offset")                                     \
    X(blob_oop_maps, "CodeBlob::_oop_maps")                                                        \
    X(nmethod_method, "nmethod::_method", "CompiledMethod::_method")                               \
    X(nmethod_id, "nmethod::_compile_id")                                                          \
    X(nmethod_tier, "nmethod::_comp_level")                                                        \
    X(nmethod_state, "nmethod::_state")                                                            \
    X(nmethod_entry, "nmethod::_verified_entry_point", "nmethod::_verified_entry_offset")          \
    X(nmethod_stubs, "nmethod::_stub_offset")                                                      \
    X(nmethod_exception, "nmethod::_exception_offset")                                               \
    X(nmethod_deopt, "CompiledMethod::_deopt_handler_begin", "nmethod::_deopt_handler_offset",     \
      "nmethod::_deoptimize_offset", "nmethod::_deopt_handler_entry_offset")                                                               \
    X(nmethod_original_pc, "nmethod::_orig_pc_offset")                                             \
    X(nmethod_points, "nmethod::_scopes_pcs_offset")                                               \
    X(nmethod_points_end, "nmethod::_dependencies_offset", "nmethod::_scopes_data_offset")         \
    X(nmethod_scopes, "CompiledMethod::_scopes_data_begin", "nmethod::_scopes_data_offset")        \
    X(nmethod_metadata, "nmethod::_metadata_offset", "CodeBlob::_relocation_size")                 \
    X(sizeof_point, "PcDesc")                                                                      \
    X(point_offset, "PcDesc::_pc_offset")                                                          \
    X(point_scope, "PcDesc::_scope_decode_offset")                                                 \
    X(interpreter, "AbstractInterpreter::_code")                                                   \
    X(queue_start, "StubQueue::_stub_buffer")                                                      \
    X(queue_length, "StubQueue::_queue_end")                                                       \
    X(sizeof_codelet, "InterpreterCodelet")                                                        \
    X(codelet_size, "InterpreterCodelet::_size")                                                   \
    X(codelet_name, "InterpreterCodelet::_description")                                            \
    X(method_constant, "Method::_constMethod")                                                     \
    X(sizeof_constant, "ConstMethod")                                                              \
    X(constant_pool, "ConstMethod::_constants")                                                    \
    X(constant_words, "ConstMethod::_constMethod_size")                                            \
    X(constant_flags, "ConstMethod::_flags", "ConstMethod::_flags._flags")                         \
    X(constant_code_size, "ConstMethod::_code_size")                                               \
    X(constant_name, "ConstMethod::_name_index")                                                   \
    X(has_lines, "ConstMethod::_has_linenumber_table",                                             \
      "ConstMethodFlags::_misc_has_linenumber_table")                                              \
    X(sizeof_pool, "ConstantPool")                                                                 \
    X(pool_length, "ConstantPool::_length")                                                        \
    X(pool_class, "ConstantPool::_pool_holder")                                                    \
    X(pool_cache, "ConstantPool::_cache")                                                          \
    X(class_name, "Klass::_name")                                                                  \
    X(symbol_length, "Symbol::_length")                                                            \
    X(symbol_text, "Symbol::_body")

/* These exist only in some JDKs, or serve features that a walk can do without. */
#define USP_JVM_OPTIONAL(X)                                                                        \
    X(lone_code_heap, "CodeCache::_heap")                                                          \
    X(nmethod_handle_deopt, "CompiledMethod::_deopt_mh_handler_begin",                             \
      "nmethod::_deopt_mh_handler_offset", "nmethod::_deoptimize_mh_offset")                       \
    X(nmethod_fixed_data, "nmethod::_immutable_data")                                              \
    X(nmethod_fixed_size, "nmethod::_immutable_data_size")                                         \
    X(nmethod_moving_data, "CodeBlob::_mutable_data")                                              \
    X(nmethod_moving_size, "CodeBlob::_mutable_data_size")                                         \
    X(pool_file, "ConstantPool::_source_file_name_index")                                          \
    X(class_file, "InstanceKlass::_source_file_name_index")                                        \
    X(class_parent, "Klass::_super")                                                               \
    X(class_pool, "InstanceKlass::_constants")                                                     \
    X(class_loader_data, "Klass::_class_loader_data", "InstanceKlass::_class_loader_data")         \
    X(loader_object, "ClassLoaderData::_class_loader")                                             \
    X(loader_is_of_one_class, "ClassLoaderData::_has_class_mirror_holder",                         \
      "ClassLoaderData::_is_anonymous")                                                            \
    X(class_field_table, "InstanceKlass::_fields")                                                 \
    X(class_field_count, "InstanceKlass::_java_fields_count")                                      \
    X(class_field_stream, "InstanceKlass::_fieldinfo_stream")                                      \
    X(array_bytes, "Array<u1>::_data")                                                             \
    X(first_thread, "Threads::_thread_list")                                                       \
    X(thread_next, "JavaThread::_next")                                                            \
    X(thread_list, "ThreadsSMRSupport::_java_thread_list")                                         \
    X(thread_list_length, "ThreadsList::_length")                                                  \
    X(thread_list_items, "ThreadsList::_threads")                                                  \
    X(thread_os, "JavaThread::_osthread", "Thread::_osthread")                                     \
    X(thread_id, "OSThread::_thread_id")                                                           \
    X(thread_object, "JavaThread::_threadObj")                                                     \
    X(thread_virtual, "JavaThread::_vthread")                                                      \
    X(thread_anchor, "JavaThread::_anchor")                                                        \
    X(call_wrapper_slot, "frame::entry_frame_call_wrapper_offset")                                 \
    X(call_wrapper_anchor, "JavaCallWrapper::_anchor")                                             \
    X(anchor_sp, "JavaFrameAnchor::_last_Java_sp")                                                 \
    X(anchor_pc, "JavaFrameAnchor::_last_Java_pc")                                                 \
    X(anchor_fp, "JavaFrameAnchor::_last_Java_fp")                                                 \
    X(java_heap, "Universe::_collectedHeap")                                                       \
    X(heap_collections, "CollectedHeap::_total_collections")                                       \
    X(heap_is_collecting, "CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active")      \
    X(oop_base, "CompressedOops::_base", "CompressedOops::_narrow_oop._base",                      \
      "Universe::_narrow_oop._base")                                                               \
    X(oop_shift, "CompressedOops::_shift", "CompressedOops::_narrow_oop._shift",                   \
      "Universe::_narrow_oop._shift")                                                              \
    X(class_base, "CompressedKlassPointers::_base",                                                \
      "CompressedKlassPointers::_narrow_klass._base", "Universe::_narrow_klass._base")             \
    X(class_shift, "CompressedKlassPointers::_shift",                                              \
      "CompressedKlassPointers::_narrow_klass._shift", "Universe::_narrow_klass._shift")           \
    X(counters, "PerfMemory::_prologue")                                                           \
    X(counters_size, "PerfDataPrologue::used")                                                     \
    X(counters_first, "PerfDataPrologue::entry_offset")                                            \
    X(counter_size, "PerfDataEntry::entry_length")                                                 \
    X(counter_name, "PerfDataEntry::name_offset")                                                  \
    X(counter_value, "PerfDataEntry::data_offset")

/* These are in no table, but in .symtab. The number is the variable's size. */
#define USP_JVM_SYMBOLS(X)                                                                         \
    X(stub_list, 8, "_ZN12StubCodeDesc5_listE")                                                    \
    X(code_sweeps, 4, "_ZN14NMethodSweeper11_traversalsE", "_ZN9CodeCache9_gc_epochE")             \
    X(redefinition_mark, 4, "_ZN11JvmtiExport19_redefinition_countE",                              \
      "_ZN18VM_RedefineClasses12_new_methodsE")                                                    \
    X(chunk_stack, 4, "_ZN23InstanceStackChunkKlass16_offset_of_stackE")

/* Flags, of which the layout holds the values. A flag that this JVM lacks is 0. */
#define USP_JVM_FLAGS(X)                                                                           \
    X(code_alignment, "-XX:CodeEntryAlignment")                                                    \
    X(describes_all_code, "-XX:DebugNonSafepoints")                                                \
    X(compresses_oops, "-XX:UseCompressedOops")                                                    \
    X(compresses_classes, "-XX:UseCompressedClassPointers")                                        \
    X(compacts_headers, "-XX:UseCompactObjectHeaders")                                             \
    X(uses_z, "-XX:UseZGC")                                                                        \
    X(z_has_generations, "-XX:ZGenerational")                                                      \
    X(uses_shenandoah, "-XX:UseShenandoahGC")
/* clang-format on */

struct usp_jvm_layout {
#define USP_AS_FIELD(name, ...) struct usp_jvm_field name;
#define USP_AS_VALUE(name, ...) uint8_t name;
    USP_JVM_NEEDED(USP_AS_FIELD)
    USP_JVM_OPTIONAL(USP_AS_FIELD)
    USP_JVM_SYMBOLS(USP_AS_FIELD)
    USP_JVM_FLAGS(USP_AS_VALUE)
#undef USP_AS_FIELD
#undef USP_AS_VALUE

    unsigned release; /* 8, 11, ... */
    uint64_t return_to_call_stub;
    bool has_all_fields; /* every item of USP_JVM_NEEDED was found */
    /* The interpreter's conventions, which are in no table. Slots count words from FP. */
    int bytecode_slot;
    uint8_t bytecode_register;
    uint8_t method_register;
    uint8_t sender_sp_register;
    uint8_t throwing_pc_register;
};

/* frame_x86.hpp and frame_aarch64.hpp. */
enum {
    USP_JVM_WORD = 8,
    USP_JVM_SENDER_SP_SLOT = -1,
    USP_JVM_METHOD_SLOT = -3,
    /* These two count from the bytecode pointer's slot. */
    USP_JVM_LOCALS_SLOT = 1,
    USP_JVM_POOL_CACHE_SLOT = 2,
};

/* This also fails while the JVM is starting and has not yet generated its call stub. */
bool usp_jvm_layout_read(struct usp_jvm_layout *layout, const struct usp_runtime *runtime,
                         struct usp_error *error);
