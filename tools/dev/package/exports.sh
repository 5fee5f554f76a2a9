#!/usr/bin/env bash
# Prints the version script of libtideline.so. TIDELINE_API alone would export too much: the standard
# library's templates are visible in any case, and so is the implementation that a public class
# nests, such as Queue::State.
set -euo pipefail

echo '{ global:'
# Functions, const members, members for an lvalue, and what a class has for RTTI and virtual calls.
for scope in _ZN8tideline '_ZN[KR]8tideline' '_ZT[ISV]N8tideline'; do
  # A mangled name is its length and then its text, and only a class's starts with a capital. This
  # is all that is not in a class.
  printf '%s;\n' "$scope"{,'[0-9]','[0-9][0-9]'}'[a-z]*'
  # This is each class, and all in it but other classes. A `*` for its name would match those too.
  name='[A-Z]'
  for length in {1..40}; do
    printf '%s;\n' "$scope$length$name"{'[!0-9]','[0-9][a-z]','[0-9][0-9][a-z]'}'*'
    name+='?'
  done
done
echo 'local: *; };'
