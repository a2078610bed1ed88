AWSTemplateFormatVersion: "2010-09-09"
Description: The IAM roles and the interruption queue that Joiner needs for one EKS cluster.

Parameters:
  ClusterName:
    Type: String
    Description: Name of the EKS cluster, which must exist and use access entries.
    # A role's name takes 64 characters, and the longer prefix below has 17.
    AllowedPattern: "[0-9A-Za-z][0-9A-Za-z_-]{0,46}"
  Namespace:
    Type: String
    Description: Namespace of the controller's service account.
    Default: kube-system
  ServiceAccount:
    Type: String
    Description: Name of the controller's service account.
    Default: joiner
  OIDCProvider:
    Type: String
    Description: For IRSA, the cluster's OIDC issuer without https://. Leave it empty for EKS Pod Identity.
    Default: ""

Conditions:
  UsePodIdentity: !Equals [!Ref OIDCProvider, ""]

Resources:
  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub JoinerNode-${ClusterName}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              Service: !Sub ec2.${AWS::URLSuffix}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly

  NodeAccess:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt NodeRole.Arn
      Type: EC2_LINUX

  ControllerRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub JoinerController-${ClusterName}
      ManagedPolicyArns: [!Ref ControllerPolicy]
      AssumeRolePolicyDocument: !If
        - UsePodIdentity
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: [sts:AssumeRole, sts:TagSession]
              Principal:
                Service: pods.eks.amazonaws.com
        # This one is JSON text, because a parameter is part of its keys.
        - !Sub |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OIDCProvider}"},
            "Condition": {"StringEquals": {
              "${OIDCProvider}:aud": "sts.amazonaws.com",
              "${OIDCProvider}:sub": "system:serviceaccount:${Namespace}:${ServiceAccount}"}}}]}

  ControllerIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsePodIdentity
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: !Ref Namespace
      ServiceAccount: !Ref ServiceAccount
      RoleArn: !GetAtt ControllerRole.Arn

  # A resource is the controller's if it has the cluster's tag and a NodePool's. The
  # instances of EKS node groups have only the first.
  ControllerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadRegion
            Effect: Allow
            Action:
              - ec2:DescribeCapacityReservations
              - ec2:DescribeImages
              - ec2:DescribeInstanceStatus
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeInstances
              - ec2:DescribeLaunchTemplates
              - ec2:DescribePlacementGroups
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSpotPriceHistory
              - ec2:DescribeSubnets
            Resource: "*"
            Condition:
              StringEquals:
                aws:RequestedRegion: !Ref AWS::Region
          - Sid: ReadPrices
            Effect: Allow
            Action: [pricing:GetProducts]
            Resource: "*"
          - Sid: ReadPublishedImages
            Effect: Allow
            Action: [ssm:GetParameter]
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
          - Sid: ReadCluster
            Effect: Allow
            Action: [eks:DescribeCluster]
            Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
          - Sid: ReadZonalShifts
            Effect: Allow
            Action: [arc-zonal-shift:GetManagedResource]
            Resource: "*"
            Condition:
              StringEquals:
                arc-zonal-shift:ResourceIdentifier: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
          - Sid: ReadQueue
            Effect: Allow
            Action: [sqs:DeleteMessage, sqs:GetQueueUrl, sqs:ReceiveMessage]
            Resource: !GetAtt Queue.Arn

          - Sid: LaunchWithSharedResources
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:RunInstances]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:capacity-reservation/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:placement-group/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
          - Sid: UseOwnTemplates
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:DeleteLaunchTemplate, ec2:RunInstances]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*
            Condition:
              StringEquals:
                aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
              StringLike:
                aws:ResourceTag/karpenter.sh/nodepool: "*"
          - Sid: CreateOwnResources
            Effect: Allow
            Action: [ec2:CreateFleet, ec2:CreateLaunchTemplate, ec2:RunInstances]
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:fleet/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
            Condition:
              StringEquals:
                aws:RequestTag/eks:eks-cluster-name: !Ref ClusterName
              StringLike:
                aws:RequestTag/karpenter.sh/nodepool: "*"
          - Sid: TagWhileCreating
            Effect: Allow
            Action: [ec2:CreateTags]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:*/*
            Condition:
              StringEquals:
                aws:RequestTag/eks:eks-cluster-name: !Ref ClusterName
                ec2:CreateAction: [CreateFleet, CreateLaunchTemplate, RunInstances]
          - Sid: NameOwnInstances
            Effect: Allow
            Action: [ec2:CreateTags]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
            Condition:
              StringEquals:
                aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
              StringEqualsIfExists:
                aws:RequestTag/eks:eks-cluster-name: !Ref ClusterName
              StringLike:
                aws:ResourceTag/karpenter.sh/nodepool: "*"
              ForAllValues:StringEquals:
                aws:TagKeys: [Name, eks:eks-cluster-name, karpenter.sh/nodeclaim]
          - Sid: EndOwnInstances
            Effect: Allow
            Action: [ec2:TerminateInstances]
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
            Condition:
              StringEquals:
                aws:ResourceTag/eks:eks-cluster-name: !Ref ClusterName
              StringLike:
                aws:ResourceTag/karpenter.sh/nodepool: "*"

          - Sid: GiveNodesTheirRole
            Effect: Allow
            Action: [iam:PassRole]
            Resource: !GetAtt NodeRole.Arn
            Condition:
              StringEquals:
                iam:PassedToService: [ec2.amazonaws.com, ec2.amazonaws.com.cn]
          - Sid: ReadProfiles
            Effect: Allow
            Action: [iam:GetInstanceProfile, iam:ListInstanceProfiles]
            Resource: "*"
          - Sid: ManageOwnProfiles
            Effect: Allow
            Action:
              - iam:AddRoleToInstanceProfile
              - iam:CreateInstanceProfile
              - iam:DeleteInstanceProfile
              - iam:RemoveRoleFromInstanceProfile
              - iam:TagInstanceProfile
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/karpenter/${AWS::Region}/${ClusterName}/*

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub Joiner-${ClusterName}
      MessageRetentionPeriod: 300
      SqsManagedSseEnabled: true

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A message ends a node, so only these two rules may send one.
          - Effect: Allow
            Action: sqs:SendMessage
            Principal:
              Service: events.amazonaws.com
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: [!GetAtt InstanceEvents.Arn, !GetAtt HealthEvents.Arn]
          - Effect: Deny
            Action: sqs:*
            Principal: "*"
            Resource: !GetAtt Queue.Arn
            Condition:
              Bool:
                aws:SecureTransport: false

  InstanceEvents:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Capacity Reservation Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
          - EC2 Instance State-change Notification
          - EC2 Spot Instance Interruption Warning
      Targets:
        - Id: joiner
          Arn: !GetAtt Queue.Arn

  HealthEvents:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
      Targets:
        - Id: joiner
          Arn: !GetAtt Queue.Arn

Outputs:
  NodeRole:
    Description: For spec.role of an EC2NodeClass.
    Value: !Ref NodeRole
  InterruptionQueue:
    Description: For the chart's settings.interruptionQueue.
    Value: !GetAtt Queue.QueueName
  ControllerRoleArn:
    Description: With IRSA, for the service account's annotation eks.amazonaws.com/role-arn.
    Value: !GetAtt ControllerRole.Arn
