/* unspool top */
#include "sampling_request.h"
#include "top_screen.h"

#include "base/clock.h"
#include "base/lock.h"
#include "profile/chunk.h"
#include "profile/frame_filter.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum {
    WINDOW_SECONDS = 5,
    PLAIN_ROWS = 25,
    USUAL_COLUMNS = 80,
};

struct top {
    struct usp_sink sink;
    bool is_on_terminal;
    struct termios settings; /* the terminal's original settings */

    pthread_mutex_t lock;
    uint8_t **chunks; /* stb_ds arrays: the window's encoded chunks, oldest first */
    struct top_view view;
    bool hides_interpreter;
    bool hides_kernel;
    bool is_paused;
};

static const char *help_for(const struct top *top)
{
    if (top->is_paused)
        return "PAUSED; space goes on";
    if (top->view.shows_callers)
        return "Left or Esc goes back; Up and Down scroll; space pauses; q quits";
    return "Up, Down, Enter: callers; s, t: sort; i: interpreter; space: pause; q: quit";
}

static void draw(struct top *top)
{
    struct usp_profile *profile = usp_profile_create(false);
    USP_EACH (chunk, top->chunks)
        usp_chunk_decode((struct usp_bytes){*chunk, arrlenu(*chunk)}, profile);
    if (top->hides_interpreter)
        usp_profile_hide_interpreters(profile);
    if (top->hides_kernel)
        usp_profile_hide_kernel(profile);
    struct winsize size = {0};
    if (top->is_on_terminal)
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    top->view.rows = size.ws_row ?: PLAIN_ROWS;
    top->view.columns = top->is_on_terminal ? size.ws_col ?: USUAL_COLUMNS : 0;
    top->view.seconds = (unsigned)arrlenu(top->chunks);
    if (top->sink.take_input)
        top->view.keys = help_for(top);
    draw_top(profile, &top->view, stdout);
    usp_profile_destroy(profile);
}

static int store(struct usp_sink *sink, struct usp_profile *chunk)
{
    struct top *top = (struct top *)sink;
    USP_HOLD(&top->lock);
    if (top->is_paused)
        return 0;
    if (arrlenu(top->chunks) == WINDOW_SECONDS) {
        arrfree(top->chunks[0]);
        arrdel(top->chunks, 0);
    }
    arrput(top->chunks, usp_chunk_encode(chunk));
    draw(top);
    return ferror(stdout) ? errno ?: EIO : 0;
}

/*
 * Returns the next key and moves past it. An arrow is an escape sequence, and yields vi's letter
 * for it. Any other sequence yields 0.
 */
static char next_key(const char **keys)
{
    char key = *(*keys)++;
    if (key != '\033' || !**keys || !strchr("[O", **keys))
        return key;
    *keys += 1 + strspn(*keys + 1, "0123456789;");
    char last = **keys;
    *keys += last != '\0';
    return last >= 'A' && last <= 'D' ? "kjlh"[last - 'A'] : '\0';
}

static void obey(struct top *top, char key)
{
    struct top_view *view = &top->view;
    bool opens = strchr("l\n\r", key);
    bool closes = strchr("h\033\b\177", key);
    if ((opens || closes) && view->shows_callers != opens) {
        view->shows_callers = opens;
        view->first_row = 0;
    }
    view->move = (key == 'j') - (key == 'k');
    view->ranks_total = key == 't' || (view->ranks_total && key != 's');
    top->hides_interpreter ^= key == 'i';
    top->is_paused ^= key == ' ';
}

static bool take_key(struct usp_sink *sink)
{
    struct top *top = (struct top *)sink;
    char keys[256] = "";
    if (read(STDIN_FILENO, keys, sizeof keys - 1) <= 0)
        return false;
    USP_HOLD(&top->lock);
    /* What a key means depends on the page before it, so each gets a page. */
    for (const char *rest = keys; *rest;) {
        char key = next_key(&rest);
        if (key == 'q')
            return false;
        if (key) {
            obey(top, key);
            draw(top);
        }
    }
    return true;
}

/* Disables Ctrl-Z, which would leave the shell with our terminal settings. */
static void enter_screen(struct top *top, bool reads_keys)
{
    if (reads_keys && !tcgetattr(STDIN_FILENO, &top->settings)) {
        struct termios settings = top->settings;
        settings.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        settings.c_cc[VSUSP] = settings.c_cc[VQUIT] = _POSIX_VDISABLE;
        tcsetattr(STDIN_FILENO, TCSANOW, &settings);
        top->sink.take_input = take_key;
    }
    fputs("\033[?1049h", stdout); /* the alternate screen */
    draw(top);
}

/* Restores the terminal, and draws the last page again on the normal screen. */
static int finish(struct usp_sink *sink)
{
    struct top *top = (struct top *)sink;
    if (sink->take_input)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &top->settings);
    if (top->is_on_terminal) {
        fputs("\033[?1049l", stdout);
        top->is_on_terminal = false;
        top->view.keys = NULL;
        sink->take_input = NULL;
        draw(top);
    }
    return 0;
}

static int show(struct usp_session *session, struct top *top)
{
    const struct usp_engine *engine = session->engine;
    USP_AUTO_FREE char *description = engine->describe(session->engine_state);
    USP_AUTO_FREE char *method = usp_format("%s engine, %s", engine->name, description);
    top->view.method = method;
    /* Every wait ends in the scheduler, which would head the list. */
    top->hides_kernel = session->options.sampling.mode != USP_SAMPLE_CPU;
    top->is_on_terminal = isatty(STDOUT_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
    if (top->is_on_terminal)
        enter_screen(top, !session->options.argv); /* a command owns standard input */
    int cause = usp_session_run(session, &top->sink);
    USP_EACH (chunk, top->chunks)
        arrfree(*chunk);
    arrfree(top->chunks);
    top_view_deinit(&top->view);
    usp_say_summary(&session->summary);
    if (cause)
        usp_say("cannot write standard output: %s", strerror(cause));
    clearerr(stdout);
    /* EPIPE is no error: top never ends by itself, so `top | head` is a way to get one page. */
    return cause && cause != EPIPE ? STATUS_FAILURE : STATUS_SUCCESS;
}

static int run_top(int argc, char **argv)
{
    enum {
        HIDE_INTERPRETER = FIRST_OWN_OPTION
    };
    static const struct option options[] = {
        {"hide-interpreter", no_argument, NULL, HIDE_INTERPRETER}, SAMPLING_OPTIONS, {0}};
    struct top top = {
        .sink = {.store = store, .finish = finish, .chunk_ns = USP_NS_PER_S, .is_periodic = true},
        .lock = PTHREAD_MUTEX_INITIALIZER};
    struct sampling_request request;
    sampling_request_init(&request, &verb_top);
    int status = STATUS_SUCCESS;
    for (int option; !status && (option = next_option(&verb_top, argc, argv, SAMPLING_LETTERS,
                                                      options)) != -1;) {
        status = take_sampling_option(option, &request);
        top.hides_interpreter |= option == HIDE_INTERPRETER;
    }
    status = status ?: take_target(argc, argv, &request);
    if (!status) {
        struct usp_session session;
        request.session.prints_to_stderr = !isatty(STDOUT_FILENO);
        status =
            usp_session_open(&session, &request.session) ? show(&session, &top) : STATUS_FAILURE;
        usp_session_close(&session, status);
    }
    sampling_request_deinit(&request);
    return status;
}

const struct verb verb_top = {
    .name = "top",
    .purpose = "show the hottest functions, live",
    .usage = "usage: unspool top [OPTIONS] (-- COMMAND... | -p PID | --cgroup PATH | -a)\n"
             "\n"
             "Shows, every second, the functions that took most of the last five. The arrow\n"
             "keys choose a function, Enter shows its callers, and Esc goes back.\n"
             "\n"
             "  -F, --frequency HZ      samples a second (default: 999; 99 for wall with ptrace)\n"
             "  --hide-interpreter      leave out Node's, Python's or Ruby's own native "
             "frames\n" SAMPLING_USAGE,
    .run = run_top,
};
