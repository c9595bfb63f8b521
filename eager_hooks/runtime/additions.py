"""The long way to `Cursor.advance`: for a template that the hot path has no edge for."""

from collections.abc import Callable, Hashable, Sequence

from eager_hooks.base import tf_private, tuning
from eager_hooks.base.sites import Site, user_line, user_site
from eager_hooks.core import checks
from eager_hooks.core.checks import Verdict
from eager_hooks.core.cursor import COLD, PENDING, Cursor
from eager_hooks.core.lazy import LazyTensor
from eager_hooks.core.operands import Operand
from eager_hooks.core.templates import Event, Template
from eager_hooks.core.trie import Edge, TrieNode, place_of
from eager_hooks.ir.sizes import Sizes
from eager_hooks.ir.specs import Signature
from eager_hooks.runtime import reasons
from eager_hooks.runtime.on_tensorflow import run_at_once
from eager_hooks.runtime.runner import Runner

#: Gives the key under which the hot path will look for a call's edge, or None if it must not.
KeyFor = Callable[[Cursor], Hashable]


def only_here(cursor: Cursor, key: Hashable) -> KeyFor:
    """For a key that was made from the cursor's slots, and so is void once the cursor moves."""
    node = cursor.node
    return lambda now: key if now is cursor and now.node is node else None


class Addition:
    """One template on its way into a thread's region. The thread is busy, and has the lock."""

    def __init__(
        self,
        runner: Runner,
        template: Template,
        operands: Sequence[Operand],
        op: Signature | None,
        sizes: Sizes,
    ) -> None:
        """`op` is given for a template that is one op, whose types may not be known yet."""
        self._runner, self._template, self._operands, self._op = runner, template, operands, op
        self._sizes = sizes
        self._edge: Edge[Template] | None = None
        self._site: Site | None = None

    def find(self, key_for: KeyFor | None, *, may_cut: bool, is_whole_call: bool) -> None:
        """Makes any cut that is due first, and looks for the template's path in the trie."""
        runner, template, operands = self._runner, self._template, self._operands
        while True:
            cursor, site = runner.cursor, None
            if not cursor.node.parent:
                site = runner.policy().first_site = user_site()
            for operand in cursor.to_carry(template, operands) if cursor.carried else ():
                cursor.note(Event("carry", operand._kind), [operand])
            node = cursor.node
            reason = node.ends if may_cut else None
            if reason is None:
                self._edge = self.known_edge(cursor, key_for)
                if self._edge:
                    return
                self._site = site or (user_site() if may_cut or not node.size else None)
                if node.size >= tuning.MAX_OPS_UNDER_A_TAPE:
                    reason = reasons.LIMIT
                elif may_cut and self._site is not None:
                    reason = self._ask_the_policy(node, self._site, is_whole_call=is_whole_call)
                if reason is None:
                    return
                node.end_here(reason)
            runner.cut(reason)

    def known_edge(self, cursor: Cursor, key_for: KeyFor | None) -> Edge[Template] | None:
        """A path that is new may never come again, so only a known one gets an edge to keep."""
        key = key_for(cursor) if key_for else None
        node = cursor.node
        first = node.edges.get(key)
        for each in first.variants() if first else ():
            if each.template is self._template:
                return each
        edge = cursor.edge_for(self._template, self._operands, self._sizes, grow=False)
        if edge and key and not node.ends:
            cursor.trie.make_room()
            edge.other = first if self._sizes else None
            node.edges[key] = edge
            node.has_dynamic_edges |= bool(self._sizes)
        return edge

    def _ask_the_policy(self, node: TrieNode, site: Site, *, is_whole_call: bool) -> str | None:
        runner, template = self._runner, self._template
        first = next(label for label, _, _ in template.entries if node.takes(label))
        return runner.policy().reason_before(
            place_of(first, site),
            self._op or template,
            len(template.program) if is_whole_call else 0,
            awaits_gradient=runner.tapes.await_gradient(),
        )

    def commit(self) -> list[LazyTensor] | None:
        """The template's outputs. None if a signal's handler has just had the region run."""
        runner, template, operands, op = self._runner, self._template, self._operands, self._op
        cursor, sizes = runner.cursor, self._sizes
        if op and op.runs < tuning.KERNEL_RUNS:
            self._meet(op)
        mode, start, values = cursor.mode, cursor.node, None
        if mode is COLD:
            runner.effects += bool(template.written)
            values = run_at_once(cursor, template, operands, sizes, keeps_all=bool(start.tapes))
            if op:
                op.learn([values[number] for number in template.outputs])
        edge = self._edge or cursor.edge_for(template, operands, sizes, grow=True, site=self._site)
        assert edge
        results = cursor.advance(edge, operands, mode, sizes)
        if results is None:
            return None
        runner.effects += 1
        if values is not None:
            for tensor, number in zip(results, template.outputs, strict=True):
                tensor._real = values[number]
            if start.tapes and (piece := runner.tapes.piece):
                slots = [slot for node in cursor.node.ops(since=start) for slot in node.results]
                piece.save({slot: values[n] for n, slot in enumerate(slots, template.arity)})
        for node in edge.checks:
            self._check(node)
        return results

    def _meet(self, op: Signature) -> None:
        """Readies the region for an op whose kernel has yet to show the types of its results."""
        runner, cursor = self._runner, self._runner.cursor
        if op.op is None and (self._site or not runner.new_signatures):
            runner.new_signatures.setdefault(user_line(), op)
        if not cursor.trie.always:
            if cursor.mode is PENDING:
                runner.catch_up()
        elif op.op is None and cursor.mode is PENDING:
            runner.settle()
            try:
                runner.dry_run().learn(op, self._operands)
            except tf_private.KernelError:
                if not (cursor.guarded or op.written):
                    raise
                runner.catch_up()  # an earlier op may fail first, or this one write before it fails

    def _check(self, node: TrieNode) -> None:
        """Decides the check of an op that is in the region, or notes that it is still open."""
        runner, cursor = self._runner, self._runner.cursor
        verdict = runner.surviving(checks.decide, cursor, node, runner.dry_run)
        if verdict is Verdict.HOLDS:
            return
        cursor.guarded = True
        line = None if verdict is Verdict.FAILS or cursor.trie.immediate else user_line()
        if line is None or line in cursor.trie.failed_lines:
            cursor.awaited += (node,)
        else:
            cursor.lines[node] = line
