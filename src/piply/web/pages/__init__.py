"""One module a page. A view takes the project and its query, and gives what its template shows."""
