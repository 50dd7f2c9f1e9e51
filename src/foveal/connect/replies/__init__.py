"""One reply for the client, made of the rounds that a provider sent, in each of the three formats."""

from foveal.connect.replies.base import Reply
from foveal.connect.replies.chat import ChatReply
from foveal.connect.replies.messages import MessagesReply
from foveal.connect.replies.responses import ResponsesReply
from foveal.wire.model import Api

REPLIES: dict[Api, type[Reply]] = {"messages": MessagesReply, "chat": ChatReply, "responses": ResponsesReply}
