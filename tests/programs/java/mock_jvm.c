/*
 * Just enough of JDK 8's libjvm.so for aarch64 to run mock_jvm_code.S, with tables that describe
 * it. It stops at a chosen instruction, from whose signal handler it dumps a core.
 */
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>

enum {
    SEGMENT_BITS = 10,
    SEGMENTS = 4,
    PAGE = 4096
};

struct symbol {
    uint16_t length;
    char body[30];
};
struct klass {
    struct symbol *name;
};
struct pool {
    struct klass *holder;
    void *cache;
    int length;
    struct symbol *entries[3];
};
struct const_method {
    struct pool *constants;
    int size;
    uint16_t flags, code_size, name_index;
};
struct method {
    struct const_method *constant;
};
struct point {
    int pc, scope;
};
struct blob {
    const char *name;
    int size, code, data, frame_size, frame_complete, id, level, state, stubs, scopes, points,
        points_end, metadata, none;
    void *oop_maps, *entry;
    struct method *method;
};
struct block {
    uint64_t is_used;
    struct blob blob;
    char code[256];
};
struct space {
    char *low, *high;
};
struct heap {
    struct space memory, map;
    int segment_bits;
};

static struct symbol names[] = {{5, "Clock"}, {4, "main"}, {4, "loop"}};
static struct klass clock_class = {&names[0]};
static struct pool pool = {&clock_class, NULL, 3, {NULL, &names[1], &names[2]}};
static struct const_method constants[] = {{&pool, 4, 0, 0, 1}, {&pool, 4, 0, 0, 2}};
static struct method methods[] = {{&constants[0]}, {&constants[1]}};
static char segment_map[SEGMENTS];
static struct heap heap = {.map = {segment_map}, .segment_bits = SEGMENT_BITS};
static struct heap *code_heap = &heap;
static char *call_stub_return;
static uint64_t nothing;

struct row {
    const char *owner, *name, *type;
    uint64_t is_static, offset;
    void *address;
};

#define TYPE_OF(value) _Generic(value, uint16_t : "u2", int : "int", default : "address")
#define MEMBER(owner, name, type, member)                                                          \
    {                                                                                              \
        owner, name, TYPE_OF(((struct type *)0)->member), 0, offsetof(struct type, member), NULL   \
    }
#define STATIC(owner, name, variable)                                                              \
    {                                                                                              \
        owner, name, "address", 1, 0, &(variable)                                                  \
    }
#define UNUSED(owner, name)                                                                        \
    {                                                                                              \
        owner, name, "int", 0, 0, NULL                                                             \
    }

static struct row members[] = {
    STATIC("Abstract_VM_Version", "_vm_major_version", nothing),
    STATIC("AbstractInterpreter", "_code", nothing),
    STATIC("StubRoutines", "_call_stub_return_address", call_stub_return),
    STATIC("CodeCache", "_heap", code_heap),
    MEMBER("CodeHeap", "_memory", heap, memory),
    MEMBER("CodeHeap", "_segmap", heap, map),
    MEMBER("CodeHeap", "_log2_segment_size", heap, segment_bits),
    MEMBER("VirtualSpace", "_low_boundary", space, low),
    MEMBER("VirtualSpace", "_high_boundary", space, high),
    MEMBER("HeapBlock::Header", "_used", block, is_used),
    MEMBER("CodeBlob", "_name", blob, name),
    MEMBER("CodeBlob", "_size", blob, size),
    MEMBER("CodeBlob", "_code_offset", blob, code),
    MEMBER("CodeBlob", "_data_offset", blob, data),
    MEMBER("CodeBlob", "_frame_size", blob, frame_size),
    MEMBER("CodeBlob", "_frame_complete_offset", blob, frame_complete),
    MEMBER("CodeBlob", "_oop_maps", blob, oop_maps),
    MEMBER("nmethod", "_method", blob, method),
    MEMBER("nmethod", "_compile_id", blob, id),
    MEMBER("nmethod", "_comp_level", blob, level),
    MEMBER("nmethod", "_state", blob, state),
    MEMBER("nmethod", "_verified_entry_point", blob, entry),
    MEMBER("nmethod", "_stub_offset", blob, data),
    MEMBER("nmethod", "_exception_offset", blob, data),
    MEMBER("nmethod", "_deoptimize_offset", blob, none),
    MEMBER("nmethod", "_orig_pc_offset", blob, none),
    MEMBER("nmethod", "_scopes_pcs_offset", blob, none),
    MEMBER("nmethod", "_dependencies_offset", blob, none),
    MEMBER("nmethod", "_scopes_data_offset", blob, none),
    MEMBER("nmethod", "_metadata_offset", blob, none),
    MEMBER("PcDesc", "_pc_offset", point, pc),
    MEMBER("PcDesc", "_scope_decode_offset", point, scope),
    MEMBER("Method", "_constMethod", method, constant),
    MEMBER("ConstMethod", "_constants", const_method, constants),
    MEMBER("ConstMethod", "_constMethod_size", const_method, size),
    MEMBER("ConstMethod", "_flags", const_method, flags),
    MEMBER("ConstMethod", "_code_size", const_method, code_size),
    MEMBER("ConstMethod", "_name_index", const_method, name_index),
    MEMBER("ConstantPool", "_length", pool, length),
    MEMBER("ConstantPool", "_pool_holder", pool, holder),
    MEMBER("ConstantPool", "_cache", pool, cache),
    MEMBER("Klass", "_name", klass, name),
    MEMBER("Symbol", "_length", symbol, length),
    MEMBER("Symbol", "_body", symbol, body),
    UNUSED("GenericGrowableArray", "_len"),
    UNUSED("GrowableArray<int>", "_data"),
    UNUSED("StubQueue", "_stub_buffer"),
    UNUSED("StubQueue", "_queue_end"),
    UNUSED("InterpreterCodelet", "_size"),
    UNUSED("InterpreterCodelet", "_description"),
    {0},
};

static struct {
    const char *name;
    uint64_t value;
} types[] = {{"int", 4},
             {"u2", 2},
             {"HeapBlock", offsetof(struct block, blob)},
             {"PcDesc", sizeof(struct point)},
             {"InterpreterCodelet", 24},
             {"ConstMethod", sizeof(struct const_method)},
             {"ConstantPool", offsetof(struct pool, entries)},
             {0}},
  numbers[] = {{"ConstMethod::_has_linenumber_table", 1}, {0}};

void *gHotSpotVMStructs = members, *gHotSpotVMTypes = types, *gHotSpotVMIntConstants = numbers;
uint64_t gHotSpotVMStructEntryArrayStride = sizeof *members,
         gHotSpotVMStructEntryTypeNameOffset = offsetof(struct row, owner),
         gHotSpotVMStructEntryFieldNameOffset = offsetof(struct row, name),
         gHotSpotVMStructEntryTypeStringOffset = offsetof(struct row, type),
         gHotSpotVMStructEntryIsStaticOffset = offsetof(struct row, is_static),
         gHotSpotVMStructEntryOffsetOffset = offsetof(struct row, offset),
         gHotSpotVMStructEntryAddressOffset = offsetof(struct row, address),
         gHotSpotVMTypeEntryArrayStride = sizeof *types, gHotSpotVMTypeEntryTypeNameOffset = 0,
         gHotSpotVMTypeEntrySizeOffset = 8, gHotSpotVMIntConstantEntryArrayStride = sizeof *numbers,
         gHotSpotVMIntConstantEntryNameOffset = 0, gHotSpotVMIntConstantEntryValueOffset = 8;

static char *add_blob(size_t segment, const char *name, const char *start, const char *end,
                      struct method *method)
{
    struct block *block = (struct block *)(heap.memory.low + (segment << SEGMENT_BITS));
    int code = offsetof(struct block, code) - offsetof(struct block, blob);
    block->is_used = 1;
    block->blob = (struct blob){.name = name,
                                .size = code + (int)sizeof block->code,
                                .code = code,
                                .data = code + (int)(end - start),
                                .frame_size = method ? 4 : 0,
                                .level = 4,
                                .entry = block->code,
                                .method = method};
    return memcpy(block->code, start, (size_t)(end - start));
}

long java_time_millis(void) __asm__("_ZN2os14javaTimeMillisEv");
long java_time_millis(void)
{
    struct timeval now;
    gettimeofday(&now, NULL);
    return now.tv_sec * 1000 + now.tv_usec / 1000;
}

static uint32_t *trap;
static uint32_t replaced;

static void stopped(int number)
{
    *trap = replaced;
    abort();
}

extern char stub_start[], stub_return[], main_start[], loop_start[], loop_end[];
extern char *time_entry(void);

/* Counts the loop's instructions, and then those of the PLT's entry. */
int run_mock_jvm(long instruction)
{
    int all = PROT_READ | PROT_WRITE | PROT_EXEC;
    heap.memory.low = mmap(NULL, PAGE, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    heap.memory.high = heap.memory.low + PAGE;
    char *stub = add_blob(0, "StubRoutines (1)", stub_start, main_start, NULL);
    char *java_main = add_blob(1, "nmethod", main_start, loop_start, &methods[0]);
    char *loop = add_blob(2, "nmethod", loop_start, loop_end, &methods[1]);
    call_stub_return = stub + (stub_return - stub_start);
    long in_plt = instruction - (loop_end - loop_start) / 4;
    trap = in_plt < 0 ? (uint32_t *)loop + instruction : (uint32_t *)time_entry() + in_plt;
    mprotect((char *)trap - (uintptr_t)trap % PAGE, PAGE, all);
    replaced = *trap;
    *trap = 0;
    signal(SIGILL, stopped);
    ((void (*)(char *, char *, long (*)(void)))stub)(java_main, loop, java_time_millis);
    return 1;
}
