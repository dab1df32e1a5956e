/* Descriptors that stay open between calls. A library has only a few of its host's to spare. */
#pragma once

/* Returns `fd` if it may stay open. Otherwise closes it and returns -1, as it does for -1. */
int usp_descriptor_keep(int fd);
/* For each that was kept: closes it. Pass -1 for one that somebody else has closed. */
void usp_descriptor_give_back(int fd);
