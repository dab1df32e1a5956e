/* Names as JVMs and frameworks write them, and ordinary ones that only look similar. */
#include "symbol/stable_names.h"
#include "unit.h"

#include "base/alloc.h"

/* A case without a second name must stay as it is. */
static void check(void (*stabilise)(char *), const char *const cases[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        USP_AUTO_FREE char *name = usp_strdup(cases[i][0]);
        stabilise(name);
        assert_string_equal(name, cases[i][1] ?: cases[i][0]);
    }
}

TEST(java)
{
    static const char *const cases[][2] = {
        {"A$$Lambda$14+0x0000000800c01000", "A$$Lambda"},
        {"A$$Lambda+0x800000012", "A$$Lambda"},
        {"long A$$Lambda$3/0x00007f2a4c000a08.applyAsLong(long)",
         "long A$$Lambda.applyAsLong(long)"},
        {"LA$$Lambda$3/1831932724;::run", "LA$$Lambda;::run"},
        {"java.lang.invoke.LambdaForm$DMH/1510467688.invoke",
         "java.lang.invoke.LambdaForm$DMH.invoke"},
        {"com.sun.proxy.jdk.proxy1.$Proxy0", "com.sun.proxy.jdk.proxy.$Proxy"},
        {"sun.reflect.GeneratedConstructorAccessor12", "sun.reflect.GeneratedConstructorAccessor"},
        {"A$$EnhancerBySpringCGLIB$$5f3a1c2e$$FastClassBySpringCGLIB$$77aa_2",
         "A$$EnhancerBySpringCGLIB$$FastClassBySpringCGLIB"},
        {"A$HibernateProxy$x7GqLm2P", "A$HibernateProxy"},
        {"A$MockitoMock$1793$auxiliary$Zk3", "A$MockitoMock$auxiliary"},
        {"A_$$_jvst4b1_0", "A_$$_jvst"},
        {"A.lambda$main$0"},
        {"A$1"},
        {"A$Proxy2Handler"},
        {"Sha256"},
        {"JS:*main /srv/0x12/app.js:1:2"},
        {"stub+0x40"},
        {""},
    };
    check(usp_stabilise_java_name, cases, USP_COUNT(cases));
}

TEST(ruby)
{
    static const char *const cases[][2] = {
        {"_app_views_show_html_erb__2345678901234567890_13480", "_app_views_show_html_erb"},
        {"block in _show_html_erb___2345678901234567890_13480", "block in _show_html_erb"},
        {"Tilt::TOPOBJECT#__tilt_1240", "Tilt::TOPOBJECT#__tilt"},
        {"Parser#_reduce_12"},
        {"step__1_2"},
        {"_1"},
        {"1"},
        {""},
    };
    check(usp_stabilise_ruby_name, cases, USP_COUNT(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(java), cmocka_unit_test(ruby)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
