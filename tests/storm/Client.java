import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Set;

import org.apache.storm.StormSubmitter;
import org.apache.storm.generated.GetInfoOptions;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.generated.Nimbus;
import org.apache.storm.generated.NodeInfo;
import org.apache.storm.generated.NumErrorsChoice;
import org.apache.storm.generated.ProfileAction;
import org.apache.storm.generated.ProfileRequest;
import org.apache.storm.generated.RebalanceOptions;
import org.apache.storm.generated.SubmitOptions;
import org.apache.storm.generated.TopologyInfo;
import org.apache.storm.generated.TopologyInitialStatus;
import org.apache.storm.shade.net.minidev.json.JSONValue;
import org.apache.storm.thrift.TBase;
import org.apache.storm.thrift.TSerializer;
import org.apache.storm.thrift.protocol.TSimpleJSONProtocol;
import org.apache.storm.utils.NimbusClient;
import org.apache.storm.utils.Utils;

/**
 * Storm's own client, kept running so that a test pays for one JVM. It takes a JSON object a line,
 * and answers each with a line: {"result": ...} or {"error": "..."}.
 */
@SuppressWarnings({"unchecked", "deprecation"})
public final class Client {
    private Client() {
    }

    public static void main(String[] arguments) throws Exception {
        PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        Map<String, Object> conf = Utils.readStormConfig();
        BufferedReader requests =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null;) {
            Map<String, Object> request = (Map<String, Object>) JSONValue.parse(line);
            try (NimbusClient client =
                     new NimbusClient(conf, "127.0.0.1", (int) request.get("port"), null)) {
                answers.println("{\"result\":" + json(call(client.getClient(), request)) + "}");
            } catch (Exception error) {
                answers.println(JSONValue.toJSONString(Map.of("error", error.toString())));
            }
        }
    }

    private static String json(TBase<?, ?> result) throws Exception {
        return result == null ? "null" : new String(
            new TSerializer(new TSimpleJSONProtocol.Factory()).serialize(result),
            StandardCharsets.UTF_8);
    }

    private static TBase<?, ?> call(Nimbus.Iface nimbus, Map<String, Object> request)
            throws Exception {
        String name = (String) request.get("name");
        switch ((String) request.get("method")) {
            case "leader":
                return nimbus.getLeader();
            case "cluster":
                return nimbus.getClusterInfo();
            case "info":
                return info(nimbus, (String) request.get("id"));
            case "page":
                return nimbus.getTopologyPageInfo((String) request.get("id"), "600", false);
            case "restart":
                nimbus.setWorkerProfiler((String) request.get("id"), restartRequest(request));
                return null;
            case "submit":
                submit(name, request);
                return null;
            case "activate":
                nimbus.activate(name);
                return null;
            case "deactivate":
                nimbus.deactivate(name);
                return null;
            case "rebalance":
                nimbus.rebalance(name, rebalanceOptions(request));
                return null;
            case "kill":
                nimbus.killTopologyWithOpts(name, killOptions(request));
                return null;
            default:
                throw new IllegalArgumentException("no such method: " + request.get("method"));
        }
    }

    private static void submit(String name, Map<String, Object> request) throws Exception {
        SubmitOptions options = new SubmitOptions((Boolean) request.get("inactive")
            ? TopologyInitialStatus.INACTIVE : TopologyInitialStatus.ACTIVE);
        StormSubmitter.submitTopology(name, (Map<String, Object>) request.get("conf"),
            Topologies.build((List<List<Object>>) request.get("components"),
                             (String) request.get("fault")), options);
    }

    private static TopologyInfo info(Nimbus.Iface nimbus, String id) throws Exception {
        GetInfoOptions options = new GetInfoOptions();
        options.set_num_err_choice(NumErrorsChoice.NONE);
        TopologyInfo info = nimbus.getTopologyInfoWithOpts(id, options);
        // Their maps have structs for keys, which JSON cannot hold.
        info.get_executors().forEach(executor -> executor.unset_stats());
        return info;
    }

    private static RebalanceOptions rebalanceOptions(Map<String, Object> request) {
        RebalanceOptions options = new RebalanceOptions();
        options.set_wait_secs((Integer) request.get("wait"));
        if (request.containsKey("workers")) {
            options.set_num_workers((Integer) request.get("workers"));
        }
        options.set_num_executors((Map<String, Integer>) request.get("executors"));
        return options;
    }

    private static ProfileRequest restartRequest(Map<String, Object> request) {
        long slot = (Integer) request.get("slot");
        ProfileRequest restart = new ProfileRequest(new NodeInfo("127.0.0.1", Set.of(slot)),
                                                    ProfileAction.JVM_RESTART);
        restart.set_time_stamp(System.currentTimeMillis());
        return restart;
    }

    private static KillOptions killOptions(Map<String, Object> request) {
        KillOptions options = new KillOptions();
        options.set_wait_secs((Integer) request.get("wait"));
        return options;
    }
}
