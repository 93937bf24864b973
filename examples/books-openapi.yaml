# An API description for `linkerd profile`. docs/service-profiles.md uses it.
openapi: 3.1.0
info: {title: Books, version: "1"}
paths:
  /books:
    post: {summary: Add a book}
  /books/new:
    get: {summary: List the newest books}
  /books/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      summary: Read one book
      x-linkerd-retryable: true
      x-linkerd-timeout: 2s
