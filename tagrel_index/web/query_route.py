"""A quicker way to call the routes that get most of the requests.

At each request FastAPI inspects every field of a route's model, and it changes threads once more to check the result.
For a search that takes as long as all the rest.
"""

from collections.abc import Callable, Coroutine
from typing import Any, get_origin

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool

from tagrel_index.web.parameters import refuse_unknown


class QueryRoute(APIRoute):
    """Calls `route(request, backend, asked)` directly, where `asked` is a model of the query. Others go as usual."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        parameters = self.endpoint.__annotations__
        if list(parameters) != ["request", "backend", "asked", "return"]:
            return super().get_route_handler()
        model: type[BaseModel] = parameters["asked"].__origin__
        fields = {name: field for name, field in model.model_fields.items() if get_origin(field.annotation) is list}
        repeated = {*fields, *(field.alias for field in fields.values())}

        async def handle(request: Request) -> Response:
            await refuse_unknown(request)
            query = request.query_params
            try:
                asked = model.model_validate(
                    {name: query.getlist(name) if name in repeated else query[name] for name in query}
                )
            except ValidationError as error:
                mistakes = [{**each, "loc": ("query", *each["loc"])} for each in error.errors()]
                raise RequestValidationError(mistakes) from None
            answer = await run_in_threadpool(self.endpoint, request, request.app.state.backend, asked)
            if isinstance(answer, Response):
                return answer
            return Response(answer.model_dump_json(), media_type="application/json")

        return handle
