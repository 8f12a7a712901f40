"""Shorthands for the project's targets."""

def unit_test(name, deps, size = "small"):
    """A GoogleTest program made of `name`.cc."""
    native.cc_test(
        name = name,
        size = size,
        srcs = [name + ".cc"],
        deps = deps,
    )

def embedded_texts(name, srcs, constant):
    """A header `name`.h whose array `meshplan::data::constant` has the text of each of `srcs`."""
    native.genrule(
        name = name + "_header",
        srcs = srcs,
        outs = [name + ".h"],
        cmd = """{
          echo '#pragma once'
          echo '#include <string_view>'
          echo 'namespace meshplan::data { inline constexpr std::string_view %s[] = {'
          for file in $(SRCS); do echo 'R"text('; cat $$file; echo ')text",'; done
          echo '}; }'
        } >$@""" % constant,
    )
    native.cc_library(name = name, hdrs = [name + ".h"])
