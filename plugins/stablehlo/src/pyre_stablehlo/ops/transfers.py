"""Tokens, and the ops that they order: transfers to and from the host or another device."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import (
    I64,
    Array,
    Attr,
    Bool,
    Constraint,
    ListOf,
    NoFold,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    Pure,
    Record,
    String,
    Type,
)
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.attributes import I64Pairs
from pyre_stablehlo.ops.base import HloOp, listed
from pyre_stablehlo.ops.constraints import Tensor


class TokenType(Type):
    """Orders effects, and holds nothing. At a function's boundary it is a boolean, always false."""

    def __str__(self) -> str:
        return "!stablehlo.token"

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool)


token = TokenType()
stablehlo.types["token"] = lambda parser: token
Token = Constraint("a token", lambda type: type is token)


@dataclass(frozen=True)
class Channel:
    handle: int
    type: int


ChannelHandle = Record("stablehlo.channel_handle", Channel, handle=I64, type=I64)


@stablehlo.op("after_all", Pure, NoFold)
class AfterAll(HloOp):
    """A token that follows all of these."""

    tokens = Operands(Token)
    syntax = "$tokens attr-dict : short-signature"

    def infer(self, *tokens: Type) -> Type:
        return token

    def evaluate(self, *tokens: Array) -> Array:
        return np.array(False)


stablehlo.define("create_token", AfterAll, tokens=None, syntax="attr-dict : type($result)")


class Transfer(HloOp):
    """Data on its way to or from the host or another device. It verifies, but nothing is at the other end."""

    def refusal(self) -> Error:
        return self.error("cannot run: Pyre passes data only through a function's arguments and results")

    def evaluate(self, *operands: Array) -> Any:
        raise self.refusal()

    def check_channel(self, channel: Channel, host: bool, host_type: int) -> None:
        wanted = host_type if host else 1
        if channel.type != wanted:  # C1
            raise self.error(f"needs the channel type {wanted} with{'' if host else 'out'} is_host_transfer")


class Outgoing(Transfer):
    """Takes tensors and a token, and gives the next token."""

    inputs = Operands(Tensor)
    after = Operand(Token)

    def infer(self, *operands: Type) -> Type:
        return token


class Incoming(Transfer):
    """Takes a token, and gives tensors and the next token."""

    after = Operand(Token)
    result_count = None

    def verify(self) -> None:
        types = self.result_types
        if types[-1:] != [token] or not all(Tensor.accepts(type) and type.static for type in types[:-1]):
            raise self.error(f"needs to give tensors of static shape and then a token, not {listed(types)}")


@stablehlo.op("outfeed")
class Outfeed(Outgoing):
    """Write to the host's queue."""

    config = Attr(String, "outfeed_config", default="")


@stablehlo.op("infeed")
class Infeed(Incoming):
    """Read from the host's queue."""

    config = Attr(String, "infeed_config", default="")
    layout = OptionalAttr(ListOf(ListOf(I64)))

    def verify(self) -> None:
        super().verify()
        if self.layout is not None:
            self.check_count("layout", self.layout, len(self.results) - 1)


class Channelled(Op):
    """The attributes of send and recv."""

    channel = Attr(ChannelHandle, "channel_handle")
    host = Attr(Bool, "is_host_transfer", default=False)
    pairs = OptionalAttr(I64Pairs, "source_target_pairs")


@stablehlo.op("send")
class Send(Outgoing, Channelled):
    """Write to a channel."""

    def verify(self) -> None:
        self.check_channel(self.channel, self.host, host_type=2)


@stablehlo.op("recv")
class Recv(Incoming, Channelled):
    """Read from a channel."""

    def verify(self) -> None:
        super().verify()
        self.check_channel(self.channel, self.host, host_type=3)
