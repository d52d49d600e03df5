/* Passing the helpers' messages from rank to rank, through the solver's own MPI. team.py is the other end.
 *
 * A collective call is a series of rounds, and ends with a round of DONE. Each round starts with a ballot on what it is
 * for. A rank that has lost its helper says so in its next ballot, so no rank is ever left waiting for another.
 */
enum { PIECE = 1 << 18 };

struct relay {
    tcz_team team;
    bool is_broken; /* the ranks are out of step, and hold no more rounds */
};

struct ballot {
    int64_t is_lost, kind, minus_kind, payload_size, numbers[NUMBERS];
};

static char piece[PIECE];

static bool operate(struct relay *relay, int operation, void *data, int count, int peer) {
    if (!relay->is_broken) relay->is_broken = relay->team.operate(relay->team.comm, operation, data, count, peer);
    return !relay->is_broken;
}

/* Return the largest of each number. Without a message, tell the other ranks that this one cannot go on. */
static struct ballot vote(struct relay *relay, const struct message *message) {
    struct ballot ballot = {.is_lost = !message};
    if (message) {
        ballot.kind = message->kind, ballot.minus_kind = -message->kind, ballot.payload_size = message->payload_size;
        memcpy(ballot.numbers, message->numbers, sizeof ballot.numbers);
    }
    operate(relay, TCZ_MPI_MAX, &ballot, sizeof ballot / sizeof(int64_t), 0);
    relay->is_broken |= ballot.is_lost || ballot.kind != -ballot.minus_kind;
    return ballot;
}

/* Move bytes from `source`, or if that is NULL to the helper. A helper that has gone does not stop the transfer. */
static void move(struct relay *relay, int operation, int peer, char *source, int64_t size) {
    if (!source) send_all(&size, sizeof size);
    for (int64_t done = 0; done < size; done += PIECE) {
        int count = size - done < PIECE ? size - done : PIECE;
        if (!operate(relay, operation, source ? source + done : piece, count, peer)) return;
        if (!source) send_all(piece, count);
    }
}

static void gather(struct relay *relay, char *payload, int64_t size) {
    if (relay->team.rank == 0) {
        for (int peer = 1; peer < relay->team.size && operate(relay, TCZ_MPI_RECEIVE, &size, sizeof size, peer); peer++)
            move(relay, TCZ_MPI_RECEIVE, peer, NULL, size);
    } else if (operate(relay, TCZ_MPI_SEND, &size, sizeof size, 0)) {
        move(relay, TCZ_MPI_SEND, 0, payload, size);
    }
}

/* Hold the round that a message asks for. Return false if the helper is left waiting for bytes that will not come. */
static bool hold_round(struct relay *relay, const struct message *message, char *payload) {
    struct ballot ballot = vote(relay, message);
    struct answer answer = {.error = relay->is_broken};
    memcpy(answer.numbers, ballot.numbers, sizeof answer.numbers);
    send_all(&answer, sizeof answer);
    if (answer.error) return true;
    if (message->kind == GATHER) gather(relay, payload, message->payload_size);
    if (message->kind == BROADCAST)
        move(relay, TCZ_MPI_BROADCAST, 0, relay->team.rank == 0 ? payload : NULL, ballot.payload_size);
    return !relay->is_broken;
}
