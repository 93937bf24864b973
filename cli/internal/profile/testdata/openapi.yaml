openapi: 3.1.0
info: {title: Books, version: "1"}
servers:
- url: https://{host}/{version}/
  variables:
    host: {default: books.example}
    version: {default: v1}
paths:
  x-owner: shop
  /books/{id}:
    parameters: [{name: id, in: path}]
    get:
      x-linkerd-retryable: true
      x-linkerd-timeout: 250ms
      responses:
        5XX: {description: Broken}
        200: {description: A book}
        "503": {description: Busy}
        default: {description: Other}
  /books/{id}.json:
    $ref: "#/components/pathItems/read"
  /books/~new:
    post: {}
  /über$:
    servers: [{url: /}, {url: "//books.example/old"}]
    delete: {}
components:
  pathItems:
    read:
      get: {}
