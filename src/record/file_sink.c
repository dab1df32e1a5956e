#include "record/file_sink.h"

#include "os/log.h"
#include "profile/chunk.h"
#include "profile/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static int write_error(FILE *out)
{
    return ferror(out) ? errno ?: EIO : 0;
}

static void remove_backup(struct usp_file_sink *file)
{
    if (file->recording) {
        fclose(file->recording);
        unlink(file->backup_path);
    }
    file->recording = NULL;
}

/*
 * An error in the backup does not stop the recording. A backup that already holds samples is kept
 * until the report is written.
 */
static int check_backup(struct usp_file_sink *file)
{
    if (file->recording && !ferror(file->recording))
        return 0;
    usp_say("cannot write %s: %s; a kill would now lose the samples to come", file->backup_path,
            strerror(errno));
    if (!file->has_chunk)
        remove_backup(file);
    return 0;
}

/* Call after writing a chunk. An existing output file is replaced only once there is a chunk. */
static int check_recording(struct usp_file_sink *file)
{
    file->has_chunk |= !ferror(file->recording);
    return file->whole ? check_backup(file) : usp_output_publish(file->output);
}

static int save(struct usp_sink *sink, const struct usp_profile *chunk)
{
    struct usp_file_sink *file = (struct usp_file_sink *)sink;
    if (!file->recording || ferror(file->recording))
        return 0;
    struct usp_profile *copy = usp_profile_create(true);
    usp_chunk_merge(chunk, copy);
    if (file->options.hides_kernel_addresses)
        usp_profile_hide_kernel_addresses(copy, &file->serials);
    usp_recording_append(copy, file->recording);
    usp_profile_destroy(copy);
    file->unnamed_count++;
    return check_recording(file);
}

static int store(struct usp_sink *sink, struct usp_profile *chunk)
{
    struct usp_file_sink *file = (struct usp_file_sink *)sink;
    if (file->options.hides_kernel_addresses)
        usp_profile_hide_kernel_addresses(chunk, &file->serials);
    if (file->whole)
        usp_chunk_merge(chunk, file->whole);
    if (!file->recording || ferror(file->recording))
        return 0;
    if (file->unnamed_count) {
        usp_recording_append_names(chunk, file->recording);
        file->unnamed_count--;
    } else {
        usp_recording_append(chunk, file->recording);
    }
    return check_recording(file);
}

static int finish(struct usp_sink *sink)
{
    struct usp_file_sink *file = (struct usp_file_sink *)sink;
    FILE *out = file->output->stream;
    if (file->recording && !ferror(file->recording))
        usp_recording_end(file->recording);
    if (file->whole)
        file->has_no_report = !file->options.write_report(file->options.context, file->whole, out);
    fflush(out);
    return write_error(out);
}

/*
 * The backup lies beside the report, and gets the same permissions. If the report goes to no file,
 * the backup is a private file in the current folder.
 */
static void open_backup(struct usp_file_sink *file)
{
    struct stat report = {0};
    fstat(fileno(file->output->stream), &report);
    file->backup_path = usp_format("%s.%08x.usp", file->output->path ?: "unspool", arc4random());
    int fd = open(file->backup_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
                  file->output->path ? report.st_mode & DEFFILEMODE : S_IRUSR | S_IWUSR);
    if (fd >= 0) {
        file->recording = usp_allocated(fdopen(fd, "w"));
        usp_recording_begin(file->recording);
    }
    check_backup(file);
}

int usp_file_sink_open(struct usp_file_sink *file, struct usp_output *output,
                       struct usp_file_sink_options options)
{
    *file = (struct usp_file_sink){
        .sink = {.save = save, .store = store, .finish = finish, .chunk_ns = USP_USUAL_CHUNK_NS},
        .output = output,
        .options = options,
    };
    if (options.write_report) {
        file->whole = usp_profile_create(options.report_needs_samples);
        if (output->path || options.report_may_fail)
            open_backup(file);
        return 0;
    }
    file->recording = output->stream;
    usp_recording_begin(file->recording);
    return output->replaces ? write_error(file->recording) : usp_output_publish(output);
}

void usp_file_sink_close(struct usp_file_sink *file, bool is_written)
{
    if (file->whole && file->recording && !is_written) {
        fclose(file->recording);
        usp_say("the samples are in %s, for 'unspool report'", file->backup_path);
    } else if (file->whole) {
        remove_backup(file);
    }
    usp_kernel_serials_deinit(&file->serials);
    free(file->backup_path);
    usp_profile_destroy(file->whole);
}
