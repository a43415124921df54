"""Random sequences of calls, against a model that is too plain to be wrong."""

from dataclasses import dataclass, field
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from tests.support.api import ok
from tests.support.commands import assert_adds_up

CAP = 10
KINDS = st.sampled_from(["binary", "gaussian", "revenue"])
ARMS = st.sampled_from("abc")


@dataclass(eq=False)
class Decision:
    token: str
    arm: str
    amounts: dict = field(default_factory=dict)  # by order: the first value, then its corrections


class Machine(RuleBasedStateMachine):
    decisions = Bundle("decisions")

    def __init__(self, worker, name):
        super().__init__()
        self.worker, self.api, self.name = worker, worker.api, name
        self.path = f"/experiments/{name}"

    @initialize(kind=KINDS)
    def create(self, kind):
        self.kind, self.log, self.states = kind, [], {"a": "active", "b": "active"}
        self.api.create(self.name, reward={"kind": kind, "cap": CAP if kind == "revenue" else None})

    @rule(target=decisions, arm=ARMS)
    def select(self, arm):
        response = self.api.post("/select", json={"experiment": self.name, "eligible": [arm]})
        status = {"active": 200, "paused": 409, None: 422}[self.states.get(arm)]
        if "decision" not in (choice := ok(response, status)):
            return multiple()
        self.log.append(Decision(choice["decision"], arm))
        return self.log[-1]

    @rule(
        decision=decisions,
        value=st.sampled_from([0, 1, 3, 8]),
        order=st.sampled_from("xy"),
        replace=st.booleans(),
    )
    def reward(self, decision, value, order, replace):
        id = f"{decision.token} {order}"
        response = self.api.try_reward(decision=decision.token, value=value, id=id, replace=replace)
        expected = self.apply(decision, value, order if self.kind == "revenue" else "", replace)
        assert response.json().get("code", response.json()["status"]) == expected

    def apply(self, decision, value, order, replace):
        binary = self.kind == "binary"
        if binary and value > 1:
            return "invalid_request" if decision in self.log else "unknown_decision"
        if decision not in self.log:
            return "unknown_decision"
        values = decision.amounts.setdefault(order, [None])
        if replace:
            values.append(value)
            return "duplicate" if values[-2] == value else "counted"
        if values == [None] or (binary and values == [0] and value == 1):
            values[0] = value
            return "counted"
        known = binary or values[0] is None or value in (values[0], values[-1])
        return "duplicate" if known else "conflict"

    @rule(arm=ARMS, state=st.sampled_from(["active", "paused"]))
    def edit_arm(self, arm, state):
        if arm in self.states:
            ok(self.api.patch(f"{self.path}/arms/{arm}", json={"state": state}))
        else:
            ok(self.api.post(f"{self.path}/arms", json={"name": arm, "state": state}), 201)
        self.states[arm] = state

    @rule(policy=st.sampled_from(["auto", "thompson", "ucb", "uniform"]))
    def change_policy(self, policy):
        ok(self.api.patch(self.path, json={"policy": policy}))

    @rule(kind=KINDS, really=st.integers(0, 3))
    def delete_and_create_again(self, kind, really):
        if really == 3:
            ok(self.api.delete(self.path), 204)
            self.create(kind)

    @rule(really=st.integers(0, 3))
    def restart(self, really):
        if really == 3:
            self.worker.restart()

    @invariant()
    def counts_agree(self):
        arms = self.api.arms(self.name)
        assert {name: arm["state"] for name, arm in arms.items()} == self.states
        for name, arm in arms.items():
            own = [decision for decision in self.log if decision.arm == name]
            totals = [sum(v[-1] for v in d.amounts.values()) for d in own if d.amounts]
            assert arm["impressions"] == len(own)
            if self.kind == "binary":
                assert (arm["alpha"], arm["beta"]) == (1 + sum(totals), 1 + len(own) - sum(totals))
            elif self.kind == "revenue":
                assert arm["purchases"] == sum(total > 0 for total in totals)
                assert arm["revenue"] == sum(min(total, CAP) for total in totals)
            else:
                assert arm["observations"] == len(totals)
                assert arm["mean"] == (pytest.approx(sum(totals) / len(totals)) if totals else None)


@pytest.mark.both_databases
def test_the_service_agrees_with_the_model(worker):
    names = (f"run-{number}" for number in count())
    brief = settings(
        max_examples=25, stateful_step_count=40, deadline=None, derandomize=True, database=None
    )
    run_state_machine_as_test(lambda: Machine(worker, next(names)), settings=brief)
    assert_adds_up(worker.settings)
