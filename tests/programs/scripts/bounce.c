/* An extension for all three runtimes, whose one function calls its argument back. */
#include <stddef.h>

#pragma weak PyObject_CallObject
#pragma weak rb_yield
#pragma weak rb_define_global_function
#pragma weak napi_get_cb_info
#pragma weak napi_call_function
#pragma weak napi_create_function
void *PyObject_CallObject(void *callable, void *arguments);
void *rb_yield(void *value);
void rb_define_global_function(const char *name, void *function, int argument_count);
int napi_get_cb_info(void *, void *, size_t *count, void **arguments, void **self, void **data);
int napi_call_function(void *, void *self, void *function, size_t count, void *, void **result);
int napi_create_function(void *, const char *name, size_t length, void *function, void *, void **);

static void *volatile result;

void *bounce_python(void *callable)
{
    void *returned = PyObject_CallObject(callable, NULL);
    return result = returned;
}

static void *bounce_ruby(void *self)
{
    void *returned = rb_yield(self);
    return result = returned;
}

void Init_bounce(void)
{
    rb_define_global_function("bounce", bounce_ruby, 0);
}

static void *bounce_js(void *environment, void *call)
{
    size_t count = 1;
    void *function;
    void *self;
    void *returned = NULL;
    napi_get_cb_info(environment, call, &count, &function, &self, NULL);
    napi_call_function(environment, self, function, 0, NULL, &returned);
    return returned;
}

void *napi_register_module_v1(void *environment, void *exports)
{
    napi_create_function(environment, NULL, 0, bounce_js, NULL, &exports);
    return exports;
}
