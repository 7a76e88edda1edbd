"""Reads a page without a browser."""

from html.parser import HTMLParser

SECTIONS = ["/", "/pipelines", "/runs", "/execution-matrix", "/logs", "/revisions", "/settings", "/wallboard"]


class Read(HTMLParser):
    def __init__(self, client, path, status=200, /, **query):
        super().__init__()
        response = client.get(path, params=query or None, headers={"Accept": "text/html"})
        assert response.status_code == status, (path, response.text[-1000:])
        assert response.headers["Content-Type"].startswith("text/html")
        self.html, self.tags, self._texts = response.text, [], []
        self.feed(self.html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._texts.append(data)

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]

    def link(self, part):
        return next(href for href in self.values("href") if part in href)

    def says(self, *phrases):
        assert [phrase for phrase in phrases if phrase not in self.text] == [], self.text[:4000]
        return self
