# The least that the preset needs for generate.sh to print its roles.
version: 1
rules:
  - preset: stuck-namespace
    release: {finalizers: [example.com/cleanup]}
