#include "profile/kernel_addresses.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    ADDRESS_DIGITS = 16
};

void usp_kernel_serials_deinit(struct usp_kernel_serials *serials)
{
    usp_intern_deinit(&serials->set);
    arrfree(serials->addresses);
}

static uint64_t serial_of(struct usp_kernel_serials *serials, uint64_t address)
{
    if (usp_is_kernel_serial(address))
        return address;
    return 1 + (uint64_t)USP_INTERN(&serials->set, serials->addresses, address, sizeof address);
}

/* A user frame can hold a kernel address too, as when an interrupt skids into the kernel. */
static bool is_in_kernel(const struct usp_location *location)
{
    return location->kind == USP_KIND_KERNEL || location->address >> 56 == 0xff;
}

static bool is_part_of_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/*
 * Folded stacks name an unknown function by its address. Editing in place is safe, because a serial
 * number is shorter than an address.
 */
static void hide_in_text(struct usp_kernel_serials *serials, char *text)
{
    char *to = text;
    for (const char *from = text; *from;) {
        bool has_prefix = to - text >= 2 && !memcmp(to - 2, "0x", 2);
        bool starts_word = has_prefix || to == text || !is_part_of_word(to[-1]);
        if (!starts_word || strncmp(from, "ffff", 4) != 0 ||
            strspn(from, "0123456789abcdef") != ADDRESS_DIGITS) {
            *to++ = *from++;
            continue;
        }
        uint64_t serial = serial_of(serials, strtoull(from, NULL, 16));
        to += snprintf(to, ADDRESS_DIGITS, "%" PRIx64, serial);
        from += ADDRESS_DIGITS;
    }
    *to = '\0';
}

void usp_profile_hide_kernel_addresses(struct usp_profile *profile,
                                       struct usp_kernel_serials *serials)
{
    struct usp_kernel_serials own = {0};
    serials = serials ?: &own;
    USP_EACH (frame, profile->frames) {
        const struct usp_location *location = &profile->locations[frame->location];
        if (is_in_kernel(location))
            frame->address = serial_of(serials, location->address);
    }
    USP_EACH (location, profile->locations) {
        if (!is_in_kernel(location))
            continue;
        location->address = serial_of(serials, location->address);
        location->function_start = serial_of(serials, location->function_start);
    }
    USP_EACH (string, profile->strings)
        if (strstr(*string, "ffff"))
            hide_in_text(serials, (char *)*string); /* the string is in the profile's own arena */
    usp_kernel_serials_deinit(&own);
}
