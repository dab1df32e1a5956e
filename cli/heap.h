#pragma once

/* For verbs that fill megabytes and exit: page faults were a tenth of their time. */
void prefer_huge_heap_pages(void);
