"""One described op: the roles of its operands, and the sizes that its description works out."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from pytest_npucov.graph.tensor import Tensor, bits_of
from pytest_npucov.importer.dialects.declared import expressions, printed
from pytest_npucov.importer.dialects.declared.attributes import inner_values, values_of
from pytest_npucov.importer.dialects.declared.description import LETTERS, Description
from pytest_npucov.importer.toolkit.computing import arity
from pytest_npucov.importer.toolkit.facts import Content, Unknown, static
from pytest_npucov.importer.toolkit.site import Site
from pytest_npucov.mlir.syntax import Shaped

ABSENT = -1
"""The position of an optional operand that is not there."""


@dataclass(frozen=True, eq=False)
class Use:
    site: Site
    description: Description

    @cached_property
    def roles(self) -> list[tuple[int, str]]:
        """Return the position and role of each tensor operand, and of each absent optional one."""
        site, by_keyword = self.site, self._roles_by_keyword()
        taken = {_plain_role(role) for role in by_keyword.values()} - {"input", "ignore"}
        listed = [role for role in self.description.operands if _plain_role(role) not in taken]
        outs = site.mentioned(site.attribute("outs", "outputs"))
        needed = sum(not role.endswith("?") for role in listed)
        least = max(needed, arity(self.description.formula or "a"))
        found: list[tuple[int, str]] = []
        for at in self._operands():
            if at in by_keyword:
                continue
            is_optional = bool(listed) and listed[0].endswith("?")
            # Memory that holds nothing yet is for the result, or for the op's own use.
            is_blank = at != ABSENT and site.const(at) is Content.UNWRITTEN and any(site.results)
            if at == ABSENT or (is_blank and (is_optional or (not listed and len(found) >= least))):
                found += [(ABSENT, listed.pop(0)[:-1])] if is_optional else []
            elif listed:
                found.append((at, listed.pop(0).removesuffix("?")))
            else:
                found.append((at, "output" if at in outs else "input"))
        if any(not role.endswith("?") for role in listed):
            raise Unknown(f"it has {len(site.tensors)} tensor operands, but {needed} roles")
        return [*by_keyword.items(), *found, *((ABSENT, role[:-1]) for role in listed)]

    def _roles_by_keyword(self) -> dict[int, str]:
        """Return the role of each tensor operand that the description's `keywords` name.

        The generic form has no keywords. Its segments stand for them, if all of them are listed.
        """
        site, keywords = self.site, self.description.shared.keywords
        if not keywords:
            return {}
        words = printed.keywords_of(site.op.form)
        groups = site.integers("operandSegmentSizes", "operand_segment_sizes") or ()
        if site.op.form.is_generic and len(groups) == len(keywords):
            for index, (word, _) in enumerate(keywords):
                words.update(dict.fromkeys(site.segment(index), word))
        found = {}
        for at in site.tensors:
            roles = [
                role for glob, role in keywords if at in words and fnmatchcase(words[at], glob)
            ]
            if roles:
                found[at] = roles[0]
        return found

    def _operands(self) -> list[int]:
        """Return the tensor operands, with a gap for each `none` and each empty group."""
        site, found = self.site, []
        groups = site.integers("operandSegmentSizes", "operand_segment_sizes") or ()
        empty = [sum(groups[:index]) for index, size in enumerate(groups) if not size]
        for at in range(len(site.operands)):
            found += [ABSENT] * empty.count(at)
            if at in site.tensors or site.const(at) is Content.NONE:
                found.append(at if at in site.tensors else ABSENT)
        return found

    def having(self, *roles: str) -> list[int]:
        """Return the positions of the operands in these roles, in the order of the roles."""
        return [at for role in roles for at in self.with_gaps(role) if at != ABSENT]

    def with_gaps(self, role: str) -> list[int]:
        return [at for at, given in self.roles if given.removesuffix("_transposed") == role]

    @cached_property
    def names(self) -> dict[str, object]:
        """Return what an expression may name: attributes, shapes, and the description's sizes."""
        site, description = self.site, self.description
        names = {**description.shared.defaults, **inner_values(site.op), **values_of(site.op)}
        lists = printed.bare_lists(site.op.form.items)
        names.setdefault("lists", tuple(site.mixed(each) for each in lists))
        tensors = [*filter(None, site.results), *(site.items(at)[0] for at in site.tensors)]
        if tensors and (bits := bits_of(tensors[0].dtype)):
            names.setdefault("element_bits", bits)
        names["constants"] = tuple(map(site.integer, range(len(site.operands))))
        names.setdefault("shapes", tuple(map(self._shape_at, range(len(site.operands)))))
        lettered = zip(self.with_gaps("input"), LETTERS, strict=False)
        for at, name in reversed([*self.roles, *lettered]):
            if at == ABSENT and name in LETTERS:
                names[name] = ()
            elif at != ABSENT and name not in ("input", "ignore"):
                shape = site.items(at)[0].shape
                shape = (None,) if shape is None else shape
                is_flipped = name.endswith("_transposed")
                shape = (*shape[:-2], *reversed(shape[-2:])) if is_flipped else shape
                names[name.removesuffix("_transposed")] = shape
        if not self.writes and (made := next(filter(None, site.results), None)):
            names["result"] = (None,) if made.shape is None else made.shape
        elif "output" in names:
            names["result"] = names["output"]
        for name, text in description.sizes:
            names[name] = expressions.value_of(text, names)
        return names

    def _shape_at(self, at: int) -> tuple[int | None, ...]:
        """Return the shape of an operand, or no sizes if it is no tensor. A scalar is [1]."""
        tensor = self.site.operands[at].tensor
        if tensor is None:
            return ()
        return (None,) if tensor.shape is None else tensor.shape or (1,)

    def size(self, name: str) -> tuple[int, ...] | None:
        """Return one of the description's `sizes`, or None if it does not give that one."""
        is_given = any(name == given for given, _ in self.description.sizes)
        return expressions.evaluate(name, self.names) if is_given else None

    def shape(self, role: str) -> tuple[int, ...]:
        """Return the shape in which the op takes an operand, which `sizes` may have changed."""
        shape = expressions.evaluate(role, self.names)
        if min(shape, default=0) < 0:
            raise Unknown(f"its {role} has the sizes {list(shape)}")
        return shape

    def count(self, text: str) -> int:
        return expressions.count(text, self.names)

    @cached_property
    def outputs(self) -> list[Tensor]:
        """Return the operands written, or else the results. `sizes.result` mends a wrong type."""
        written = [self.site.tensor(at) for at in self.writes]
        outputs = written or [tensor for tensor in self.site.results if tensor]
        if not outputs:
            raise Unknown('it has no tensor result, and no operand in the role "output"')
        if self.size("result") is not None:
            mended = outputs[0].with_shape(static(self.shape("result")))
            outputs[0] = outputs[0] if mended.elements == outputs[0].elements else mended
        return outputs

    @property
    def writes(self) -> list[int]:
        """Return the operands that it overwrites.

        A result that is a tensor is a new value. Any other is that memory again, or a token.
        """
        types = self.site.op.form.result_types
        if any(isinstance(type_, Shaped) and type_.name == "tensor" for type_ in types):
            return []
        return self.having("output")


def _plain_role(role: str) -> str:
    return role.removesuffix("?").removesuffix("_transposed")
