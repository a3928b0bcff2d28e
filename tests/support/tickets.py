"""A paged ticket list whose comments are stored on the server, for tests and benchmarks of loops."""

from urllib.parse import parse_qs, urlsplit

from tests.support.model import call, finish
from tests.support.servers import Response, Site


class TicketSite(Site):
    """`/` lists the tickets, and `/ticket?id=N` has a form. `on_comment` may return a Response."""

    def __init__(self, statuses, page_size=3, *, has_pager=True):
        super().__init__()
        self.statuses = dict(enumerate(statuses, 101))
        self.page_size, self.has_pager = page_size, has_pager
        self.comments = []
        self.on_comment = lambda number: None
        self.add_page("/", self._render_list)
        self.add_page("/ticket", self._render_ticket)
        self.add_page("/comment", self._add_comment)

    @property
    def commented_numbers(self):
        return [number for number, _ in self.comments]

    def _render_list(self, handler):
        page = int(_parse_query(handler).get("page", 1))
        start, tickets = (page - 1) * self.page_size, list(self.statuses.items())
        rows = "".join(
            f"<tr><td><a href='/ticket?id={number}'>#{number}</a><td>{status}<td>${number - 100},000.25"
            for number, status in tickets[start : start + self.page_size]
        )
        has_next = self.has_pager and start + self.page_size < len(tickets)
        return _render_page(
            f"<h1>Tickets</h1><table><thead><tr><th>Ticket<th>Status<th>Cost<tbody>{rows}</table>"
            + f"<a rel=next href='/?page={page + 1}'>Next</a>" * has_next
        )

    def _render_ticket(self, handler):
        query = _parse_query(handler)
        number = int(query["id"])
        return _render_page(
            f"<a href='/'>All tickets</a><h1>Ticket {number}</h1><p>Cost: ${number - 100},000.25</p>"
            + "<p role=status>Comment added</p>" * ("saved" in query)
            + f"<form method=post action='/comment?id={number}'>"
            "<label>Comment <input name=text></label><button>Add comment</button></form>"
        )

    def _add_comment(self, handler):
        number = int(_parse_query(handler)["id"])
        if response := self.on_comment(number):
            return response
        self.comments.append((number, parse_qs(self.posts[-1].decode()).get("text", [""])[0]))
        return Response(status=303, headers={"Location": f"/ticket?id={number}&saved=1"})


def _parse_query(handler):
    return {name: values[0] for name, values in parse_qs(urlsplit(handler.path).query).items()}


def _render_page(body):
    return Response(f"<!doctype html><title>Help desk</title>{body}", headers={"Cache-Control": "no-store"})


def start_comment_loop(api, model, site):
    """Start a task whose model comments on one ticket and calls `repeat_steps`. Approve that comment.

    Return the task's id. The task then asks for the approval of the loop.
    """

    def get_reply(request):
        match request.reply_count:
            case 0 | 3:
                return [call("navigate", url=f"{site.url}/")]
            case 1:
                return [call("click", ref=request.find_ref("#101"))]
            case 2:
                return [
                    call("type", ref=request.find_ref("Comment"), text="Any news?"),
                    call("click", ref=request.find_ref("Add comment")),
                ]
            case 4:
                return [call("repeat_steps", item="101", where=["Waiting"])]
        return finish(request.new_text.partition("\n[")[0][:300])

    model.step = get_reply
    task_id = api.submit_task(f'On {site.url} comment "Any news?" on all waiting tickets')
    api.answer_request(task_id, approve=True)
    return task_id
