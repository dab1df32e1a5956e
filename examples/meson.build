executable('stacks', 'stacks.c', dependencies: public_api)
shared_module('crash_reporter', 'crash_reporter.c', name_prefix: '', dependencies: public_api)
