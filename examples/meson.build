executable('stacks', 'stacks.c', dependencies: public_api)
