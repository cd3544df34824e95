// A proxy that holds each reply for one timer tick, which is about a millisecond.
import { connect, createServer } from 'node:net';

const proxy = createServer({ noDelay: true }, (client) => {
  const server = connect({ host: '127.0.0.1', port: Number(process.argv[2]), noDelay: true });
  client.pipe(server);
  server.on('data', (reply) => setTimeout(() => client.write(reply), 1));
  for (const [socket, other] of [
    [client, server],
    [server, client],
  ])
    socket.on('error', () => undefined).on('close', () => other.destroy());
}).listen(0, '127.0.0.1', () => console.log(proxy.address().port));
