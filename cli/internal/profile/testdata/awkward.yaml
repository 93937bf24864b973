# Paths that the Gateway API's schema refuses as exact ones, and operations whose names or matches collide.
openapi: 3.2.0
paths:
  /:
    get: {}
    query: {}
  /a-b: {get: {}}
  /a/b: {get: {}}
  /a//b/..: {put: {}}
  /a%2Fb: {post: {}}
  /100%: {post: {}}
  "/say/\"hi\": #": {post: {}}
  /files/{path+}: {get: {}}
  /files/{id}: {get: {}}
  /files/{name}: {get: {}}
  /search?by=title: {get: {}}
  /search?by=year: {get: {}}
  /書: {head: {}}
  /many:
    servers: [{url: /1}, {url: /2}, {url: /3}, {url: /4}, {url: /5}, {url: /6}, {url: /7}, {url: /8}, {url: /9}]
    patch: {x-linkerd-timeout: 1m30s}
